"""Texts whose authors are known: rows of `text` and `label`, or human and LLM texts side by side."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rayrag.config.schema import Columns
from rayrag.corpus.files import TABLE_FORMATS, find_files
from rayrag.corpus.records import whole_characters
from rayrag.corpus.rows import Row, as_list, column_name
from rayrag.corpus.selection import Selection
from rayrag.corpus.tables import read_batches
from rayrag.errors import UserError
from rayrag.hashing import fingerprint

_LABELS = {"human": False, "0": False, "llm": True, "1": True}
_HUMAN = ("human", "human_text", "human_answers", "original", "originalsentence1", "originalsentence2")
# HC3, ImBD, Fast-DetectGPT, ConflictQA and HLPC.
_LLM = (
    *("llm", "llm_text", "chatgpt_answers", "rewritten", "sampled", "parametric_memory"),
    *(f"{model}_{text}" for model in ("gpt", "opt") for text in ("text", *(f"p_text_{n}" for n in range(1, 6)))),
)
_KNOWN = dict.fromkeys(_HUMAN, False) | dict.fromkeys(_LLM, True)
_FACT_CHARACTERS = 200


class Labelled(NamedTuple):
    id: str
    text: str
    is_llm: bool
    question: str = ""
    document: str = ""
    """Shared by texts that are not independent, such as a human text and its rewrites."""
    facts: dict[str, str] | None = None
    """Its other columns."""


def read_labelled(sources: Sequence[str], columns: Columns, where: str | None = None) -> list[Labelled]:
    """Empty texts are skipped."""
    stated = {column_name(name): is_llm for is_llm in (False, True) for name in (columns.human, columns.llm)[is_llm]}
    missing = set(stated)
    selection = Selection(where) if where else None
    files = find_files(sources, TABLE_FORMATS)
    texts: list[Labelled] = []
    for file in files:
        stem, number = re.sub(r"(\.raw_data)?\.\w+(\.(gz|bz2|xz|zst))?$", "", file.name, flags=re.I), 0
        for batch in read_batches(file, ["text", "label", *stated, *_KNOWN]):
            for at, is_chosen in enumerate(selection.chosen(batch) if selection else [True] * batch.size):
                number += 1
                row = batch.row(at)
                name = f"{stem}:" * (len(files) > 1) + (row.text(["id", "_id"]) or str(number))
                missing -= row.cells.keys()
                is_stated = not stated.keys().isdisjoint(row.cells)
                if is_chosen and not is_stated and ("label" in row.cells or "text" in row.cells):
                    texts += _single(row, name, stem)
                elif is_chosen:
                    texts += _paired(row, name, stem, stated if is_stated else _KNOWN)
    if missing:
        raise UserError(f"columns: no file has the column {min(missing)}")
    if not (texts := [text for text in texts if text.text]):
        raise UserError(f"no labelled text in {', '.join(sources)}{f' where {where}' if where else ''}")
    return texts


def _single(row: Row, name: str, file: str) -> Iterator[Labelled]:
    row.require(["text"])
    if "label" not in row.cells:
        raise _unlabelled(row)
    is_llm = _LABELS.get(row.text(["label"]).lower().removesuffix(".0"))
    if is_llm is None:
        raise row.error(f"the label {row.text(['label'])!r} is none of human, llm, 0 and 1")
    facts = _facts(row, file, ["text", "label"])
    if is_llm and (generator := row.text(["generator", "llm_type", "model"])):
        facts["generator"] = generator
    document = row.text(["document", "document_id", "title"])
    yield Labelled(name, row.text(["text"]), is_llm, row.text(["question"]), document, facts)


def _paired(row: Row, name: str, file: str, kinds: dict[str, bool]) -> Iterator[Labelled]:
    """Lists of one length are read side by side, unless they are the answers to one question."""
    present = {column: is_llm for column, is_llm in kinds.items() if column in row.cells}
    if not present:
        raise _unlabelled(row)
    lists = {column: as_list(row.cells[column]) for column in present}
    humans = next((lists[column] for column in present if not present[column]), [])
    facts = _facts(row, file, list(present))
    for column, is_llm in present.items():
        is_parallel = "question" not in row.cells and len(lists[column]) == len(humans)
        generator = facts.get("generator") or (f"{file}:{column}" if sum(present.values()) > 1 else file)
        for at, value in enumerate(lists[column]):
            if not isinstance(value, str | None):
                raise row.error(f"{column} must hold text, not a {type(value).__name__}")
            source = humans[at if is_parallel else 0] if humans else None
            # Some sets trim one human text to several lengths.
            document = fingerprint(source.split()[:20])[:16] if isinstance(source, str) else ""
            mine = facts | {"column": column} | ({"generator": generator} if is_llm else {})
            text = whole_characters((value or "").strip())
            identifier = name if len(present) == len(lists[column]) == 1 else f"{name}:{column}:{at + 1}"
            yield Labelled(identifier, text, is_llm, row.text(["question"]), document, mine)


def _unlabelled(row: Row) -> UserError:
    advice = "Give a label column, or name the columns of each kind of text with columns.human= and columns.llm="
    return row.error(f"no label among {', '.join(row.cells)}. {advice}")


def _facts(row: Row, file: str, taken: Sequence[str]) -> dict[str, str]:
    plain = (
        name for name, value in row.cells.items() if name not in taken and not isinstance(value, list | dict | bytes)
    )
    return {"file": file} | {name: row.text([name])[:_FACT_CHARACTERS] for name in plain}
