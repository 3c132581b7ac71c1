# The RAD paper's Figure 9: detectors that learn from one generator's text (synthesis.generator), and meet that of all.
extends: paper
arms: [ft, rad]
answer_loops: []
