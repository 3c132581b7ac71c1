"""`rayrag scan`: list the rows, score the texts that have no verdict yet, and write the results afresh."""

import logging
import time
from collections.abc import Sequence
from contextlib import closing
from typing import Any

import numpy as np

from rayrag.config.loading import flatten
from rayrag.config.schema import Config
from rayrag.corpus.documents import find_corpus_files
from rayrag.corpus.files import passed_over
from rayrag.corpus.rows import column_name
from rayrag.detection.card import calibration_status
from rayrag.detection.detectors import PinnedDetector
from rayrag.errors import UserError
from rayrag.filtering.local import pin_for_use, version_of
from rayrag.hashing import fingerprint
from rayrag.report.files import delete_report
from rayrag.runtime.session import ray_session
from rayrag.scanning.ledger import Ledger
from rayrag.scanning.reading import read_corpus
from rayrag.scanning.splitting import PARTS, write_split
from rayrag.storage.location import Location
from rayrag.storage.manifest import claim, read_manifest, refuse_changes, write_manifest

log = logging.getLogger(__name__)

SCAN = "scan"
_GROUPS, _GROUP_CHARACTERS = 200, 200
_QUOTED_CHARACTERS = 300


def scan(sources: Sequence[str], config: Config, out: Location) -> dict[str, Any]:
    """The summary."""
    started = time.monotonic()
    pinned = pin_for_use(config.detector)
    if pinned.policy.use_question:
        raise UserError("this detector takes the question, and a corpus has none")
    files = find_corpus_files(sources, config.columns)
    if inside := next((file for file in files if out.holds(file)), None):
        raise UserError(f"{inside} lies inside --out, which a scan rewrites. Choose another --out")
    by = list(dict.fromkeys(map(column_name, config.by or ())))
    identity = flatten("detector", pinned.identity)
    with claim(out, SCAN):
        stored = read_manifest(out, SCAN)
        if stored and (out / "work").files():
            refuse_changes(stored["identity"], identity, f"verdicts in {out}")
        with closing(Ledger(out / "work", by)) as ledger:
            _list_rows(files, config.where, by, ledger)
            wanted = ledger.unscored()
            # A split that an index reads must not vanish because a later command does not repeat the setting.
            split = bool(stored and stored.get("split")) if config.split is None else config.split
            write_manifest(out, SCAN, identity, finished=False, split=split)
            if new := int(wanted.sum()):
                log.info("scan: scoring %s new texts", f"{new:,}")
                with ray_session(config.resources):
                    from rayrag.runtime.visibility import require_shared
                    from rayrag.scanning.scoring import score_rows
                    from rayrag.study.readiness import files_for_actors

                    require_shared(None, files_for_actors(pinned.steps("detector")))
                    score_rows(files, wanted, pinned, config, ledger)
            for part in ("summary.json", "scores", *PARTS):
                (out / part).delete()
            delete_report(out)
            for number, table in enumerate(ledger.scores()):
                (out / f"scores/{number:05}.parquet").write_table(table)
            skipped = passed_over(sources, files)
            summary = _summary(ledger, pinned, by) | {"newly_scored": new, "skipped_files": len(skipped)}
            summary["skipped_examples"] = skipped[:10]
            if split:
                summary["split_by_provenance"] = write_split(read_corpus(files, config.where), ledger, out)
            if config.quote:
                summary["quotes"] = _quotes(files, config.where, ledger.highest(config.quote))
        (out / "summary.json").write_json(summary)
        seconds = {"scan": round(time.monotonic() - started, 1)}
        write_manifest(
            out, SCAN, identity, finished=True, split=split, rows={"scores": summary["documents"]}, seconds=seconds
        )
    return summary


def _list_rows(files: Sequence[Location], where: str | None, by: Sequence[str], ledger: Ledger) -> None:
    """The whole input is read before any model runs, so a fault in its last row costs no scoring."""
    found: set[str] = set()
    count = 0
    for rows in read_corpus(files, where):
        columns = {name: rows.column(name) for name in by}
        found.update(name for name, cells in columns.items() if cells is not None)
        groups = (list(map(_group, cells or [""] * len(rows.chosen))) for cells in columns.values())
        ledger.add_rows(rows.positions.tolist(), rows.ids(), rows.keys(), *groups)
        count += len(rows.chosen)
    if not count:
        raise UserError(f"the corpus has no document{f' where {where}' if where else ''}")
    if missing := [name for name in by if name not in found]:
        raise UserError(f"by={missing[0]}: the corpus has no such column. `file` and `folder` are always there")


def _group(cell: str) -> str:
    return cell if len(cell) <= _GROUP_CHARACTERS else f"{cell[:_GROUP_CHARACTERS]}... {fingerprint(cell)[:8]}"


def _summary(ledger: Ledger, pinned: PinnedDetector, by: Sequence[str]) -> dict[str, Any]:
    fpr = pinned.policy.target_fpr

    def shares(counts: dict[str, Any]) -> dict[str, Any]:
        flagged, abstained = (counts[name] / counts["documents"] for name in ("flagged", "abstained"))
        by_chance = fpr and fpr * (1 - abstained)
        figures = {"flagged_share": flagged, "expected_from_false_positives": by_chance, "abstained_share": abstained}
        return {name: count for name, count in counts.items() if name != "value"} | figures

    return {
        "detector": calibration_status(pinned.policy, pinned.model.config.kind),
        "detector_version": version_of(pinned),
        **shares(ledger.counts()[0]),
        "abstained_by_reason": ledger.abstentions(),
        "repeated_ids": ledger.repeated_ids(),
        "by": {name: {group["value"]: shares(group) for group in ledger.counts(name, _GROUPS)} for name in by},
    }


def _quotes(files: Sequence[Location], where: str | None, positions: list[int]) -> list[dict[str, str]]:
    quotes = {}
    for rows in read_corpus(files, where) if positions else ():
        mine = rows._replace(chosen=rows.chosen[np.isin(rows.positions, positions)])
        for position, identifier, text in zip(mine.positions.tolist(), mine.ids(), mine.texts(), strict=True):
            quotes[position] = {"id": identifier, "text": " ".join(text[:_QUOTED_CHARACTERS].split())}
    return [quotes[position] for position in positions if position in quotes]
