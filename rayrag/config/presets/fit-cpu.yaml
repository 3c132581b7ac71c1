# `rayrag fit preset=cpu`. Its generator is tiny, so mix in text of the LLMs that you expect, with labelled=FILE.
generators:
  smol:
    model: HuggingFaceTB/SmolLM2-135M-Instruct
    max_new_tokens: 104
context_passages: 2
synthesis:
  data: mixed
  num_questions: 280
  question_tokens: 28
  held_out: 0.3
  calibration_passages: 700
training:
  base: openai-community/roberta-base-openai-detector
  top_layers: 6
  epochs: 2
  batch_size: 16
  learning_rate: 1.0e-4
  dropout: false
calibration:
  set_aside: true
