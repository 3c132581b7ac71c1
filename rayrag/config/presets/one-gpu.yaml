# The paper's corpus on one 24 GB card, with rayrag's guarded recipe and a threshold for 1% FPR.
extends: paper
note: A reduced study, with one small generator and 200 questions. These are not the paper's numbers.

arms: [none, ots, ft, rad, oracle]
num_questions: 50
answer_loops: [1, -1]
generators:
  llama: null
  gpt-4o-mini: null
  gpt-5-mini: null
  qwen:
    model: Qwen/Qwen3-4B-Instruct-2507
judge:
  generator: qwen
  max_new_tokens: 10
synthesis:
  generator: qwen
  num_questions: 3000
  held_out: 0.25
  calibration_passages: 2000
training:
  recipe: guarded
  use_question: false
  target_fpr: 0.01
  warmup: 0.1

resources:
  retrievers: 4
  models:
    qwen: {billions: 4.0}
