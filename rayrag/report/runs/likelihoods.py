"""How probable a language model finds the human passages, and the LLM ones of each loop and mode."""

from collections.abc import Iterator

import pandas as pd

from rayrag.corpus.records import QUESTION
from rayrag.metrics.intervals import bootstrap_ratio
from rayrag.report.drawing import densities
from rayrag.report.parts import Part, Picture, Table
from rayrag.report.runs.cells import INTERVALS
from rayrag.report.runs.stored import StoredRun
from rayrag.report.styles import HUMAN_COLOUR, MODE_COLOURS, shades
from rayrag.storage.location import Location
from rayrag.storage.manifest import MANIFEST

_UNIT = "Mean log-likelihood per token"

Groups = dict[str, tuple[pd.DataFrame, str]]
"""By label: rows of scores, and their colour."""


def likelihood_parts(run: StoredRun) -> Iterator[Part]:
    for file in (file for file in (run.folder / "likelihoods").files() if file.name == MANIFEST):
        if (manifest := file.read_json())["finished"]:
            folder, identity = Location(file.uri.removesuffix(f"/{MANIFEST}")), manifest["identity"]
            scores = (folder / "scores.parquet").read_table().to_pandas()
            model = identity["model"] if identity.get("model", "folder") != "folder" else folder.name
            panels = _panels(run, scores, identity["arm"], identity["loops"])
            yield from _parts(folder.name, f"under {model}, in arm {identity['arm']}", panels)


def _panels(run: StoredRun, scores: pd.DataFrame, arm: str, last: int) -> dict[str, Groups]:
    def llm(rows: pd.DataFrame) -> pd.DataFrame:
        return scores[scores.is_llm & scores.passage_id.isin(rows.passage_id)]

    def loops(first: int) -> Iterator[tuple[int, str]]:
        chosen = sorted(loop for loop in {first, last // 2, last} if first <= loop <= last)
        return zip(chosen, shades(len(chosen)), strict=True)

    written = run.generated[run.generated.arm == arm]
    panels = {
        "Retrieved": {f"Retrieved in loop {n}": (llm(run.tables.read("candidates", arm, n)), c) for n, c in loops(2)},
        "Written": {f"Written in loop {n}": (llm(written[written.loop == n]), c) for n, c in loops(1)},
        "By mode": {mode.upper(): (llm(written[written["mode"] == mode]), c) for mode, c in MODE_COLOURS.items()},
    }
    human = {"Human": (scores[~scores.is_llm], HUMAN_COLOUR)}
    return {title: {k: v for k, v in (human | groups).items() if len(v[0])} for title, groups in panels.items()}


def _parts(name: str, under: str, panels: dict[str, Groups]) -> Iterator[Part]:
    groups = {label: rows for mine in panels.values() for label, (rows, _) in mine.items()}
    if not groups:
        return
    drawn = [
        densities(title, {label: (rows.log_likelihood.to_numpy(), c) for label, (rows, c) in mine.items()}, _UNIT)
        for title, mine in panels.items()
        if mine
    ]
    values = pd.concat(rows.assign(group=label) for label, rows in groups.items())
    note = "Kernel densities over distinct passages. The human ones are a sample of those retrieved in loop 1."
    yield Picture(f"likelihoods-{name}", f"Log-likelihoods {under}", drawn, values, note)
    cells, means = [["Passages", "Number", _UNIT]], []
    for label, rows in groups.items():
        sums = rows.groupby(QUESTION).log_likelihood.agg(["sum", "size"])
        if mean := bootstrap_ratio(sums["sum"], sums["size"]):
            cells.append([label, f"{len(rows):,}", f"{mean.value:.2f} [{mean.low:.2f}, {mean.high:.2f}]"])
            means.append({"group": label, "passages": len(rows)} | mean._asdict())
    yield Table(f"likelihood-means-{name}", f"Their means {under}", cells, pd.DataFrame(means), INTERVALS)
