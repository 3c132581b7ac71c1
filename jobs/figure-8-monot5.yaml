# The RAD paper's Figure 8: Contriever, then MonoT5. Report it with the run of figure-8-bge.yaml.
extends: paper
arms: [ft, rad]
answer_loops: []
retriever: {model: facebook/contriever-msmarco, allow_pickle: true}
reranker: {model: castorini/monot5-3b-msmarco-10k, allow_pickle: true}
resources:
  models:
    reranker: {billions: 2.85}
