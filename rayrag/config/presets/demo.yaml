# The whole study in miniature, for a laptop's CPU.
note: >-
  A miniature: small models and few questions show the mechanism. These are not the paper's numbers.

# 106 articles of the 2016 English Wikipedia (CC BY-SA): see demo-wikipedia.md.
corpus: package://rayrag/config/presets/demo-wikipedia.xml.bz2
# Model-written questions about those articles. Those that are not sampled are the training questions.
questions:
  wiki: package://rayrag/config/presets/demo-questions.jsonl
num_questions: 12

arms: [none, ots, rad]
loops: 4
answer_loops: [1, -1]
candidates: 25
context_passages: 2

reranker:
  model: cross-encoder/ms-marco-MiniLM-L6-v2
generators:
  smol:
    model: HuggingFaceTB/SmolLM2-135M-Instruct
    max_new_tokens: 88
judge:
  generator: smol
generation:
  passages_per_question: 2

synthesis:
  num_questions: 156
  calibration_passages: 300
training:
  base: openai-community/roberta-base-openai-detector
  top_layers: 6
  epochs: 2
  batch_size: 16
  learning_rate: 1.0e-4
  dropout: false
  # Looser than the default 1%: a detector trained on 120 passages has little recall to spare.
  target_fpr: 0.03
