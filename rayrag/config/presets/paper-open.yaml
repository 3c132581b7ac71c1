# The paper's scale and recipe with open models only: no API key, and no gated model.
extends: paper
note: The paper's scale with open models. Its generators and its judge were others, so the numbers will differ.

arms: [none, ots, ft, rad, oracle]
generators:
  llama: null
  gpt-4o-mini: null
  gpt-5-mini: null
  olmo:
    backend: vllm
    model: allenai/OLMo-2-1124-7B-Instruct
    presence_penalty: 0.6
  phi:
    backend: vllm
    model: microsoft/Phi-4-mini-instruct
    presence_penalty: 0.6
judge:
  generator: qwen
  max_new_tokens: 10
synthesis:
  generator: olmo

resources:
  models:
    olmo: {billions: 7.3}
    phi: {billions: 3.8}
