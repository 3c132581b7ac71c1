# The study of docs/findings.md: the paper's question, at the size that two CPU cores answer in two hours.
note: >-
  Tiny generators, 30 questions and a small corpus. These are not the paper's numbers.

corpus: wiki-qa/passages.tsv.xz
# Those that are not sampled are the training questions.
questions:
  nq: wiki-qa/nq.jsonl
num_questions: 30

arms: [none, ots, ft, rad, mixed, oracle]
loops: 10
answer_loops: [1, -1]
candidates: 50
context_passages: 3

reranker:
  model: cross-encoder/ms-marco-MiniLM-L6-v2
generators:
  smol-135m:
    model: HuggingFaceTB/SmolLM2-135M-Instruct
    max_new_tokens: 104
  # No detector is trained on this one's text.
  smol-360m:
    model: HuggingFaceTB/SmolLM2-360M-Instruct
    max_new_tokens: 104
judge:
  generator: smol-360m
likelihoods:
  gpt2: {model: openai-community/gpt2}

detectors:
  ots:
    dtype: bfloat16
  # The paper's recipe. `mixed` has the default, guarded one.
  ft:
    training: {recipe: plain, use_question: true, target_fpr: null}
  rad:
    training: {recipe: plain, use_question: true, target_fpr: null}
synthesis:
  generator: smol-135m
  # With the loop's one temperature, `rad` and `mixed` learn from the same generations.
  temperatures: [0.7]
  num_questions: 900
  held_out: 0.15
  calibration_passages: 800
training:
  base: openai-community/roberta-base-openai-detector
  top_layers: 6
  batch_size: 16
  learning_rate: 1.0e-4
  dropout: false
