# The RAD paper's Table 2 and Figure 7: which round of synthesis to train on.
extends: paper
arms: [ft, rad-1, rad, rad-3]
answer_loops: [-1]
detectors:
  rad-1: {data: rad-1}
  rad-3: {data: rad-3}
