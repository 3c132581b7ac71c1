"""Some questions' top passages in every loop and arm, with their ancestry, as page/follow.js reads them."""

import itertools
import json
from collections.abc import Sequence
from typing import Any

import pandas as pd

from rayrag.corpus.records import QUESTION
from rayrag.errors import UserError
from rayrag.evaluation.run_texts import human_texts
from rayrag.metrics.answers import answer_spans
from rayrag.report.parts import Follower
from rayrag.report.runs.stored import StoredRun
from rayrag.simulation.scoring import PerQuestion

_SHOWN_RANKS = 10
_MOST_QUESTIONS = 60
_MOST_BYTES = 5_000_000


def follower(run: StoredRun, followed: Sequence[str]) -> Follower:
    """The questions that are asked for, and then those of each data set in turn for as long as there is room."""
    if missing := set(followed) - set(run.questions.question_id):
        raise UserError(f"--question {min(missing)}: {run.name} has no such question_id")
    is_asked = run.questions.question_id.isin(followed)
    turns = run.questions.groupby("dataset").cumcount().where(~is_asked, -1)
    chosen = run.questions.loc[turns.sort_values(kind="stable").index[: max(_MOST_QUESTIONS, is_asked.sum())]]
    tops = pd.concat(_top(run, arm, loop, chosen.index) for arm, loop in run.steps)
    origins = {(row.arm, row.passage_id): row for row in run.generated.itertuples()}
    lists = dict(iter(tops.groupby("question")))
    questions = [_question(question, lists.get(question.Index, tops[:0]), origins) for question in chosen.itertuples()]
    human = {passage["id"] for question in questions for passage in question["passages"] if not passage["llm"]}
    texts = human_texts(run.folder, sorted(human)) | run.written.text.to_dict()
    shown: list[dict[str, Any]] = []
    size = 0
    for question in questions:
        for passage in question["passages"]:
            passage["text"] = _marked(texts[passage["id"]], question["answers"]) if passage["id"] in texts else None
        size += len(json.dumps(question, separators=(",", ":")))
        if size > _MOST_BYTES and len(shown) >= max(1, is_asked.sum()):
            break
        shown.append(question)
    note = f"Each cell has the top {_SHOWN_RANKS} before filtering, and the rest of the context. Choose one to read it."
    if len(shown) < len(run.questions):
        note += (
            f" These are {len(shown)} of {len(run.questions):,} questions; `rayrag report --question ID` adds others."
        )
    return Follower({"arms": list(run.loops), "loops": max(run.loops.values()), "questions": shown}, note)


def _top(run: StoredRun, arm: str, loop: int, questions: pd.Index) -> pd.DataFrame:
    counted = PerQuestion(run.tables.read("candidates", arm, loop), run.keys)
    is_shown = (counted.rows["rank"] <= _SHOWN_RANKS) | counted.first_kept(run.config["context_passages"])
    rows = counted.rows.drop(columns=QUESTION).assign(question=counted.question)
    return rows[is_shown & rows.question.isin(questions)]


def _question(question: Any, tops: pd.DataFrame, origins: dict[tuple[str, str], Any]) -> dict[str, Any]:
    passages: list[dict[str, Any]] = []
    places: dict[str, int] = {}

    def place(arm: str, name: str) -> int:
        """In `passages`, which gains it and its ancestors."""
        origin = origins.get((arm, name))
        if places.setdefault(name, len(passages)) == len(passages):
            passages.append({"id": name, "llm": bool(origin), "origins": {}})
        if origin and arm not in (known := passages[places[name]]["origins"]):
            known[arm] = {key: getattr(origin, key) for key in ("generator", "mode", "loop", "paraphrase_rounds")}
            known[arm]["parents"] = [place(arm, parent) for parent in origin.parents]
        return places[name]

    rankings: dict[str, dict[int, list[list[int]]]] = {}
    for row in tops.itertuples():
        entry = [place(row.arm, row.passage_id), row.rank, int(row.kept), int(row.has_answer)]
        rankings.setdefault(row.arm, {}).setdefault(row.loop, []).append(entry)
    about = {"dataset": question.dataset, "id": question.question_id, "text": question.question}
    return about | {"answers": list(question.answers), "passages": passages, "rankings": rankings}


def _marked(text: str, answers: Sequence[str]) -> list[str]:
    """In pieces, of which every second one is an answer."""
    bounds = [0, *itertools.chain(*answer_spans(text, answers)), len(text)]
    return [text[start:end] for start, end in itertools.pairwise(bounds)]
