# The RAD paper's Table 4 and Figure 14: no filter, and one mode alone. Report the four runs with that of Table 1.
extends: paper
arms: [none]
generation:
  modes: qcr
