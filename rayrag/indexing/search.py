"""`rayrag search`: an index and questions to a TREC run. It runs in this process, without Ray."""

import itertools
import math
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from rayrag.config.schema import Config
from rayrag.corpus.records import Question, passages_of
from rayrag.errors import StageError, UserError
from rayrag.indexing.source import find_corpus
from rayrag.metrics.answers import has_answer
from rayrag.models.devices import devices
from rayrag.retrieval.dense import Dense
from rayrag.retrieval.encoders import load_encoder
from rayrag.retrieval.index import Index
from rayrag.retrieval.lucene import commit_points
from rayrag.retrieval.protocols import COLUMNS, Hit, Reranker, Retriever, best_first, query_slices
from rayrag.retrieval.rerankers import load_reranker, pin_reranker
from rayrag.retrieval.retrievers import RetrieverSpec, pin_retriever
from rayrag.retrieval.trec import trec_line
from rayrag.runtime.hardware import this_machine
from rayrag.storage.location import Location

_HITS_AT_ONCE = 100_000


class Searched(NamedTuple):
    accuracy: dict[int, float]
    """Acc@k over the questions that have answers."""
    recall: float | None
    """Of an approximate search."""


def search(source: str, questions: Sequence[Question], config: Config, out: Location) -> Searched:
    if config.resources.gpus is not None:
        visible = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(config.resources.gpus))))
        os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(visible.split(",")[: config.resources.gpus])
    if config.resources.cpus:
        os.environ["OMP_NUM_THREADS"] = str(config.resources.cpus)
    spec = _spec(source, config)
    pinned = pin_reranker(config.reranker) if config.reranker else None
    needs_text = bool(pinned) or any(question.answers for question in questions)
    threads = config.resources.cpus or this_machine().cpus
    if spec.vectors:
        retriever = spec.open(spec.local_parts(threads, devices()), load_encoder(spec.config))
    else:
        retriever = spec.open(spec.local_parts(threads), needs_text=needs_text)
    reranker = load_reranker(pinned.config) if pinned else None

    lines, first_answers = bytearray(), []
    for question, hits in _ranked(retriever, reranker, questions, config.candidates, needs_text):
        lines += "".join(trec_line(question.id, p.document_id, n, s) for n, (p, s) in enumerate(hits, 1)).encode()
        if question.answers:
            holding = (rank for rank, hit in enumerate(hits, 1) if has_answer(hit.passage.text, question.answers))
            first_answers.append(next(holding, config.candidates + 1))
    out.write_bytes(memoryview(lines))
    depths = [k for k in (5, 20, 100) if k <= config.candidates and first_answers]
    accuracy = {k: sum(rank <= k for rank in first_answers) / len(first_answers) for k in depths}
    return Searched(accuracy, retriever.recall() if isinstance(retriever, Dense) and spec.codes else None)


def _spec(source: str, config: Config) -> RetrieverSpec:
    retriever, folder = config.retriever, Location.of(source)
    if retriever.method == "pyserini" or (retriever.method == "bm25" and commit_points(folder)):
        return RetrieverSpec(pin_retriever(replace(retriever, kind="pyserini", lucene=source)).config, config.index)
    if retriever.method == "own":
        return RetrieverSpec(pin_retriever(retriever).config, config.index)
    index = Index(folder)
    find_corpus([source], config)
    spec = RetrieverSpec.on(index, pin_retriever(retriever))
    if not spec.is_built():
        raise UserError(
            f"{source} was not indexed for this retriever. Run `rayrag index {source} --out {source}` "
            "with the same retriever settings"
        )
    return spec


def _ranked(
    retriever: Retriever, reranker: Reranker | None, questions: Sequence[Question], k: int, needs_text: bool
) -> Iterator[tuple[Question, list[Hit]]]:
    for some in itertools.batched(questions, max(1, _HITS_AT_ONCE // k), strict=False):
        best = _best_documents(retriever, list(dict.fromkeys(question.text for question in some)), k, needs_text)
        if reranker:
            queries = [query for query, hits in best.items() for _ in hits]
            scores = iter(reranker.score(queries, [hit.passage.contents for hits in best.values() for hit in hits]))
            best = {query: best_first([Hit(p, next(scores)) for p, _ in hits]) for query, hits in best.items()}
            if not all(math.isfinite(hit.score) for hits in best.values() for hit in hits):
                raise StageError("the reranker gave a score that is not a finite number: try reranker.dtype=float32")
        yield from ((question, best[question.text]) for question in some)


def _best_documents(retriever: Retriever, queries: list[str], k: int, needs_text: bool) -> dict[str, list[Hit]]:
    """The run uses the input's ids, so a document that was cut is ranked once, by its best passage."""
    best: dict[str, list[Hit]] = {}
    depth = k
    while todo := [query for query in queries if query not in best][: max(1, _HITS_AT_ONCE // depth)]:
        table = retriever.search(todo, depth, columns=COLUMNS if needs_text else ["document_id"])
        hits = list(map(Hit, passages_of(table), table["score"].to_numpy().tolist(), strict=True))
        for query, rows in zip(todo, query_slices(table, len(todo)), strict=True):
            documents: dict[str, Hit] = {}
            for hit in hits[rows]:
                documents.setdefault(hit.passage.document_id, hit)
            if len(documents) >= k or len(hits[rows]) < depth:
                best[query] = list(documents.values())[:k]
        depth *= 1 if all(query in best for query in todo) else 4
    return best
