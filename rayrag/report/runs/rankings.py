"""The passages that each arm kept, as TREC runs."""

from collections.abc import Iterator
from itertools import repeat
from urllib.parse import quote

from rayrag.report.files import RANKINGS
from rayrag.report.runs.stored import StoredRun
from rayrag.retrieval.trec import trec_line


def rankings(run: StoredRun) -> Iterator[tuple[str, bytes]]:
    """A file for each data set, as their question ids may coincide."""
    for arm, loop in run.steps:
        rows = run.tables.read("candidates", arm, loop)
        for dataset, kept in rows[rows.kept].groupby("dataset"):
            ranks = kept.groupby("question_id").cumcount() + 1
            columns = kept.question_id, kept.passage_id, ranks, run.config["candidates"] + 1 - ranks
            lines = map(trec_line, *(column.tolist() for column in columns), repeat(arm))
            yield f"{RANKINGS}/{arm}.{loop:03}.{quote(dataset, safe='')}.trec", "".join(lines).encode()
