# What `rayrag fit` uses by default. One 24 GB card will do: the models take turns.
generators:
  # Two families, so that the detector does not learn one model's habits. Neither is gated.
  qwen:
    backend: vllm
    model: Qwen/Qwen3-4B-Instruct-2507
    max_new_tokens: 160
  phi:
    backend: vllm
    model: microsoft/Phi-4-mini-instruct
    max_new_tokens: 160
synthesis:
  data: mixed
  num_questions: 10000
  calibration_passages: 5000
training:
  base: FacebookAI/roberta-large
  learning_rate: 1.5e-5
calibration:
  set_aside: true
