# The RAD paper's Table 5: HC3 (the arms ft and rad), MPU and Fast-DetectGPT, each on FT and on RAD data.
extends: paper
arms: [none, ft, ft-mpu, ft-fast, rad, rad-mpu, rad-fast]
answer_loops: [-1]
detectors:
  ft-mpu: {data: ft, training: {loss: mpu, use_question: false}}
  rad-mpu: {data: rad, training: {loss: mpu, use_question: false}}
  ft-fast: {data: ft, kind: fast-detectgpt, model: facebook/opt-1.3b, allow_pickle: true, training: {use_question: false}}
  rad-fast: {data: rad, kind: fast-detectgpt, model: facebook/opt-1.3b, allow_pickle: true, training: {use_question: false}}
