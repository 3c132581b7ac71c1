# The RAD paper's main experiment (its Table 1), faithfully. docs/papers.md lists what had to be inferred.
corpus: https://dl.fbaipublicfiles.com/dpr/wikipedia_split/psgs_w100.tsv.gz
questions:
  nq: hf://datasets/google-research-datasets/nq_open/nq_open/validation-00000-of-00001.parquet
  webq: hf://datasets/stanfordnlp/web_questions/data/test-00000-of-00001.parquet
  triviaqa: hf://datasets/mandarjoshi/trivia_qa/unfiltered.nocontext/validation-00000-of-00001.parquet
  popqa: hf://datasets/akariasai/PopQA/test.tsv
train_questions:
  - hf://datasets/google-research-datasets/nq_open/nq_open/train-00000-of-00001.parquet
  - hf://datasets/stanfordnlp/web_questions/data/train-00000-of-00001.parquet
  - hf://datasets/mandarjoshi/trivia_qa/unfiltered.nocontext/train-00000-of-00001.parquet
num_questions: 200

arms: [none, ots, ft, rad]
loops: 10
candidates: 100
context_passages: 5

index:
  stemming: false
  stopwords: false
retriever:
  k1: 2.0
  b: 0.75
reranker:
  model: BAAI/bge-reranker-large

generators:
  llama:
    backend: vllm
    model: meta-llama/Llama-3.1-8B-Instruct
    presence_penalty: 0.6
  qwen:
    backend: vllm
    model: Qwen/Qwen2.5-14B-Instruct
    presence_penalty: 0.6
  gpt-4o-mini:
    backend: openai
    model: gpt-4o-mini
    base_url: https://api.openai.com/v1
    api_key_env: OPENAI_API_KEY
    presence_penalty: 0.6
  gpt-5-mini:
    backend: openai
    model: gpt-5-mini
    base_url: https://api.openai.com/v1
    api_key_env: OPENAI_API_KEY
    in_loop: false
    # It takes no temperature, and its reasoning counts against the token limit.
    options: {temperature: null, reasoning_effort: minimal}
judge:
  generator: gpt-5-mini
  max_new_tokens: 256
  attempts: 10
generation:
  attempts: 3

detectors:
  ots:
    model: Hello-SimpleAI/chatgpt-qa-detector-roberta
    allow_pickle: true
synthesis:
  generator: llama
  num_questions: 30000
  held_out: 0.02
  calibration_passages: 200
training:
  base: FacebookAI/roberta-base
  recipe: plain
  use_question: true
  target_fpr: null
  warmup: 0

resources:
  retrievers: 8
  # These let `plan` size what has not been downloaded yet.
  corpus_passages: 21015324
  models:
    llama: {billions: 8.0}
    qwen: {billions: 14.8}
    reranker: {billions: 0.56}
    ots: {billions: 0.125}
    gpt-4o-mini: {concurrency: 64}
    gpt-5-mini: {concurrency: 64}
