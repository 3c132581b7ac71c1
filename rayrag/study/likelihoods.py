"""A run's optional last stage: how probable a language model finds the passages of the unfiltered arm."""

import logging
import time

import pandas as pd
import pyarrow as pa

from rayrag.corpus.records import QUESTION
from rayrag.evaluation.run_texts import human_texts
from rayrag.hashing import fingerprint
from rayrag.simulation.tables import RunTables
from rayrag.storage.location import Location
from rayrag.storage.manifest import read_manifest, write_manifest
from rayrag.study.preflight import Study
from rayrag.study.running import running

log = logging.getLogger(__name__)

LIKELIHOODS = "likelihoods"
_MOST_HUMAN = 2000


def score_likelihoods(study: Study, run: Location) -> bool:
    """Whether anything had to be scored. Scores of fewer loops, or of another model by the name, are replaced."""
    config, tables, is_new = study.config, RunTables(run), False
    committed = tables.committed()
    arm = "none" if "none" in committed else config.arms[0]
    for name, model in study.likelihoods.items():
        folder, identity = run / f"{LIKELIHOODS}/{name}", model.identity | {"arm": arm, "loops": committed[arm]}
        stored = read_manifest(folder, LIKELIHOODS)
        if stored and stored["finished"] and stored["identity"] == identity:
            continue
        started, is_new = time.monotonic(), True
        write_manifest(folder, LIKELIHOODS, identity, finished=False)
        passages = _passages(run, arm, committed[arm])
        log.info("likelihoods: %s scores %s passages", name, f"{len(passages):,}")
        with running(config, {name: model}, run) as pool:
            scores = pool.detector(name, model).score(passages.text.tolist())
        rows = passages.drop(columns="text").assign(log_likelihood=scores)
        (folder / "scores.parquet").write_table(pa.Table.from_pandas(rows, preserve_index=False))
        seconds = {"score": round(time.monotonic() - started, 1)}
        write_manifest(folder, LIKELIHOODS, identity, finished=True, rows={"scores": len(rows)}, seconds=seconds)
    return is_new


def _passages(run: Location, arm: str, loops: int) -> pd.DataFrame:
    """All that the arm wrote, and a sample of as many human passages as it retrieved in loop 1."""
    tables, columns = RunTables(run), [*QUESTION, "passage_id"]
    written = pd.concat(tables.read("generated", arm, loop) for loop in range(1, loops + 1))[[*columns, "text"]]
    human = tables.read("candidates", arm, 1)[columns].drop_duplicates("passage_id")
    human = human.sort_values("passage_id", key=lambda ids: ids.map(fingerprint))[: min(len(written), _MOST_HUMAN)]
    human = human.assign(text=human.passage_id.map(human_texts(run, human.passage_id.tolist()))).dropna()
    return pd.concat([human.assign(is_llm=False), written.assign(is_llm=True)])
