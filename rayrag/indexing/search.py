"""An index and questions to a TREC run."""

import re
from collections.abc import Iterator, Sequence
from urllib.parse import quote

from rayrag.config.schema import Config
from rayrag.corpus.records import Question
from rayrag.metrics.answers import has_answer
from rayrag.retrieval.index import Index
from rayrag.retrieval.protocols import Hit, Retriever
from rayrag.storage.location import Location

_QUESTIONS_AT_ONCE = 1000


def search(index: Location, questions: Sequence[Question], config: Config, out: Location) -> dict[int, float]:
    """Write the run, and return Acc@k over the questions that have answers."""
    retriever = Index(index).bm25(config.retriever)
    lines = []
    first_answers = []
    for question, hits in zip(questions, _best_documents(retriever, questions, config.candidates), strict=True):
        for rank, (passage, score) in enumerate(hits, 1):
            lines.append(f"{_field(question.id)} Q0 {_field(passage.document_id)} {rank} {score:.6f} rayrag\n")
        if question.answers:
            ranks = (rank for rank, hit in enumerate(hits, 1) if has_answer(hit.passage.text, question.answers))
            first_answers.append(next(ranks, config.candidates + 1))
    out.write_bytes("".join(lines).encode())
    depths = [k for k in (5, 20, 100) if k <= config.candidates and first_answers]
    return {k: sum(rank <= k for rank in first_answers) / len(first_answers) for k in depths}


def _best_documents(retriever: Retriever, questions: Sequence[Question], k: int) -> Iterator[list[Hit]]:
    """The run uses the input's ids, so a document that was cut is ranked once, by its best passage."""
    for start in range(0, len(questions), _QUESTIONS_AT_ONCE):
        queries = [question.text for question in questions[start : start + _QUESTIONS_AT_ONCE]]
        best: dict[str, list[Hit]] = {}
        depth = k
        while todo := [query for query in queries if query not in best]:
            for query, hits in zip(todo, retriever.search(todo, depth), strict=True):
                documents: dict[str, Hit] = {}
                for hit in hits:
                    documents.setdefault(hit.passage.document_id, hit)
                if len(documents) >= k or len(hits) < depth:
                    best[query] = list(documents.values())[:k]
            depth *= 4
        yield from (best[query] for query in queries)


def _field(identifier: str) -> str:
    """White space separates the fields of a run."""
    return re.sub(r"\s", lambda space: quote(space[0]), identifier)
