# `rayrag paraphrase build demo`: the HLPC data set in miniature, for a laptop's CPU.
note: >-
  A miniature: small models and few texts show the mechanism. These are not the paper's numbers.
generators:
  gpt2:
    model: openai-community/gpt2
    dtype: float32  # its logits lie near -100, where bfloat16 has steps of 0.5
    max_new_tokens: 100
    # transformers' public key. Anything but a demo needs a secret one.
    watermark: {key_env: null}
  t5:
    model: google-t5/t5-small
    temperature: 0
    max_new_tokens: 48
    in_loop: false
  smol:
    model: HuggingFaceTB/SmolLM2-360M-Instruct
    in_loop: false
paraphrasers:
  smol: {kind: chat}
paraphrase:
  pairs: 14
  summarizer: {generator: t5, kind: seq2seq, prompt: "summarize: {text}"}
  # Wikipedia articles of 2016 (CC BY-SA), each with its first sentence as its summary. No article is in both.
  sources:
    articles:
      file: &wiki package://rayrag/config/presets/demo-wikipedia.xml.bz2
      min_tokens: 130
      max_tokens: 100000
      summarize: false
    summaries:
      file: *wiki
      min_tokens: 130
      max_tokens: 100000
