# The RAD paper's Figures 6, 12, 13 and 15: how probable two language models find what is retrieved without a filter.
extends: paper
arms: [none]
answer_loops: []
likelihoods:
  opt: {model: facebook/opt-1.3b, allow_pickle: true}
  qwen3: {model: Qwen/Qwen3-8B}
