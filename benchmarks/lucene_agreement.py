"""rayrag's BM25 beside pyserini's own searcher, on real passages and all their questions. Needs JAVA_HOME.

python -m benchmarks.lucene_agreement
"""

import tempfile
from pathlib import Path

import numpy as np

from benchmarks.corpora import public_data
from benchmarks.measuring import run_rayrag
from rayrag.corpus.documents import read_documents
from rayrag.corpus.questions import read_questions
from rayrag.metrics.answers import has_answer
from rayrag.retrieval.lucene import java
from rayrag.storage.location import Location
from tests.lucene_index import build_lucene_index


def main() -> None:
    corpus, asked = (public_data() / f"wiki-qa/{name}.xz" for name in ("passages.tsv", "questions.jsonl"))
    documents = {document.id: document for document in read_documents([Location.of(corpus)])}
    questions = read_questions(str(asked))
    ours: dict[str, list[str]] = {question.id: [] for question in questions}
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        run_rayrag("index", corpus, "--out", folder / "index", "index.max_words=100000")
        run_rayrag("search", folder / "index", asked, "--out", folder / "run")
        for line in (folder / "run").read_text().splitlines():
            ours[line.split()[0]].append(line.split()[2])
        # The class that pyserini's LuceneSearcher wraps.
        searcher = java("io.anserini.search.SimpleSearcher")(str(build_lucene_index(documents.values(), folder / "l")))
        theirs = {question.id: [hit.docid for hit in searcher.search(question.text, 100)] for question in questions}
    overlap = np.mean([len({*ours[q][:20]} & {*top[:20]}) / len(top[:20]) for q, top in theirs.items() if top])
    print(f"{len(questions):,} questions: the top 20 overlap by {overlap:.4f}")
    for name, run in (("rayrag", ours), ("pyserini", theirs)):
        holds = ([has_answer(documents[found].text, q.answers) for found in run[q.id]] for q in questions)
        firsts = np.array([[*hits, True].index(True) if any(hits) else 100 for hits in holds])
        print(name, *(f"Acc@{k} {np.mean(firsts < k):.2%}" for k in (5, 20, 100)))


if __name__ == "__main__":
    main()
