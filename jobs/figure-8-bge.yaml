# The RAD paper's Figure 8: Contriever, then Table 1's reranker. Report it with the run of figure-8-monot5.yaml.
extends: paper
arms: [ft, rad]
answer_loops: []
retriever: {model: facebook/contriever-msmarco, allow_pickle: true}
