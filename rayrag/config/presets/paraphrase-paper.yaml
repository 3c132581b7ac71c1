# `rayrag paraphrase build paper`: the HLPC paper's models. docs/papers.md lists what had to be inferred.
generators:
  gpt:
    model: openai-community/gpt2-xl
    dtype: float32
    temperature: 0
    max_new_tokens: 512
    watermark: true
  opt:
    model: facebook/opt-1.3b
    allow_pickle: true
    temperature: 0
    max_new_tokens: 512
    watermark: true
  t5:
    model: mrm8488/t5-base-finetuned-summarize-news
    allow_pickle: true
    temperature: 0
    max_new_tokens: 64
    in_loop: false
  dipper:
    model: kalpeshk2011/dipper-paraphraser-xxl-no-context
    allow_pickle: true
    temperature: 1
    top_p: 0.75
    max_new_tokens: 512
    in_loop: false
    options: {tokenizer: google/t5-v1_1-xxl}
  bart:
    model: eugenesiow/bart-paraphrase
    allow_pickle: true
    temperature: 0
    in_loop: false
paraphrasers:
  dipper: {kind: dipper, lexical_diversity: 60, order_diversity: 0}
  bart: {kind: seq2seq}
paraphrase:
  pairs: 150
  rounds: 5
  summarizer: {generator: t5, kind: seq2seq}
  encoder: Sakil/sentence_similarity_semantic_search
  sources:
    mrpc: hf://datasets/nyu-mll/glue/mrpc/train-00000-of-00001.parquet
    qqp: hf://datasets/nyu-mll/glue/qqp/validation-00000-of-00001.parquet
    xsum: hf://datasets/EdinburghNLP/xsum/data/test-00000-of-00001.parquet
    # From data/multipit_expert.zip in the GitHub repository Yao-Dou/multipit.
    pit: multipit_expert_train.csv
