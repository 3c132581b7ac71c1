"""Each question's counts behind every share that a report shows."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache

import numpy as np
import pandas as pd

from rayrag.config.schema import MODES
from rayrag.detection.policy import LLM
from rayrag.evaluation.run_texts import human_texts
from rayrag.metrics.diversity import self_bleu
from rayrag.metrics.intervals import Ratio
from rayrag.report.runs.stored import TOP, StoredRun
from rayrag.simulation.scoring import PerQuestion, loop_ratios

Step = tuple[str, int]
Counts = dict[Step, dict[str, Ratio]]
"""By arm and loop, and then by metric."""

_COMPARED = 5


def count_run(run: StoredRun) -> Counts:
    counts: Counts = {}
    tops: dict[int, dict[Step, list[str]]] = defaultdict(lambda: defaultdict(list))
    for step in run.steps:
        candidates, answers = (PerQuestion(run.tables.read(n, *step), run.keys) for n in ("candidates", "answers"))
        counts[step] = loop_ratios(candidates, answers, (), run.tables.marker(*step)["judged"])
        counts[step] |= _by_origin(candidates, run.written, run.depth)
        is_top = candidates.first_kept(_COMPARED).to_numpy(bool)
        for question, passage in zip(candidates.question[is_top], candidates.rows.passage_id[is_top], strict=True):
            tops[question][step].append(passage)
    for step, ratio in _diversity(run, tops).items():
        counts[step]["self_bleu"] = ratio
    return counts


def _by_origin(candidates: PerQuestion, written: pd.DataFrame, depth: int) -> Iterator[tuple[str, Ratio]]:
    rows, top = candidates.rows, candidates.first_kept(TOP)
    origins = written[["mode", "generator"]].reindex(rows.passage_id).set_index(rows.index)
    kept = candidates.count(top)
    yield "kept", Ratio(kept, np.ones(len(kept)))
    yield "short", Ratio((kept < depth).astype(int), np.ones(len(kept)))
    for mode in MODES:
        yield f"share/{mode}", candidates.mean_share(rows.is_llm & (origins["mode"] == mode), top)
    flagged, decided = rows.verdict == LLM, rows.verdict.notna() & rows.is_llm
    for column in origins:
        for name in origins[column].dropna().unique():
            yield f"recall/{column}/{name}", candidates.rate(flagged, decided & (origins[column] == name))


def _diversity(run: StoredRun, tops: dict[int, dict[Step, list[str]]]) -> dict[Step, Ratio]:
    """Empty without the human texts. It goes question by question, as the lists of one share most of their texts."""
    texts = run.written.text.to_dict()
    human = {passage for lists in tops.values() for top in lists.values() for passage in top} - texts.keys()
    texts |= human_texts(run.folder, sorted(human))
    if not human <= texts.keys():
        return {}
    alike = cache(lambda top: self_bleu([texts[passage] for passage in top]))
    ratios = {step: Ratio(np.zeros(len(run.keys)), np.zeros(len(run.keys))) for step in run.steps}
    for question, lists in tops.items():
        for step, top in lists.items():
            if len(top) > 1:
                ratios[step].numerators[question], ratios[step].denominators[question] = alike(frozenset(top)), 1
    return ratios
