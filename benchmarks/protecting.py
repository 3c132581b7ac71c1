"""The filter, the scan and the server, with a detector folder from `rayrag fit`.

python -m benchmarks.protecting DETECTOR [filter] [scan] [agreement] [memory] [replicas]
"""

import itertools
import json
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.corpora import passages
from benchmarks.measuring import report, run_rayrag, side_by_side, timed, with_workers_allocator
from benchmarks.peers import best_pipeline, default_pipeline
from rayrag import Filter, load_detector
from rayrag.evaluation.run_texts import read_run
from rayrag.storage.location import Location
from tests.server import serving
from tests.tiny_models import save_tiny_models

SCANNED, SCANNED_AT_DEFAULTS = 1500, 150
CLIENTS, LOAD_SECONDS = 4, 50


def filtering(detector: str, folder: Path) -> None:
    """100 ranked passages to 5, on the tenth loop of an unfiltered run. Each turn starts with an empty cache."""
    run = folder / "run"
    run_rayrag(
        "run", "demo", "--out", run, "arms=none", "candidates=100", "loops=10", "num_questions=4", "answer_loops=[]"
    )
    texts = {text.id: text.text for text in read_run(Location.of(run))}
    last = pd.read_parquet(run / "candidates").query("loop == 10")
    rankings = [[texts[name] for name in rows.passage_id] for _, rows in last.groupby("question_id")]
    peer, settings = best_pipeline(detector, rankings[0][:48])
    filters = [Filter(detector, top_n=5) for _ in range(2)]
    for keep in filters:
        keep.detector.detect(passages(2))
    results = []

    def ours() -> None:
        keep = filters.pop()
        results[:] = [keep(None, ranking) for ranking in rankings]

    seconds = side_by_side({"rayrag": ours, f"pipeline, {settings}": lambda: list(map(peer, rankings))}, 2)
    scored = np.mean([len(result.kept) + len(result.dropped) for result in results])
    remark = (
        f"{last[last['rank'] <= 20].is_llm.mean():.0%} of the top 20 is LLM text; {scored:.1f} passages scored of 100."
    )
    report(f"filtering {len(rankings)} rankings", seconds, remark)


def scanning(detector: str, folder: Path) -> None:
    """The whole command, against pipelines that are loaded already and write nothing."""
    texts = passages(SCANNED, seed=1)
    ours = run_rayrag("scan", _corpus(folder, texts), "--detector", detector, "--out", folder / "scan")[0]
    (best, settings), default = best_pipeline(detector, texts[:48]), default_pipeline(detector)
    scaled = timed(lambda: default(texts[:SCANNED_AT_DEFAULTS]))[0] * SCANNED / SCANNED_AT_DEFAULTS
    peers = {
        f"pipeline, {settings}": timed(lambda: best(texts)),
        f"defaults, scaled from {SCANNED_AT_DEFAULTS}": [scaled],
    }
    report(f"scanning {SCANNED} passages", {"rayrag": [ours], **peers})


def agreement(detector: str, folder: Path) -> None:
    """The scan, the API and the server, on the passages that lie nearest to a threshold."""
    texts = passages(SCANNED, seed=1)
    run_rayrag("scan", _corpus(folder, texts), "--detector", detector, "--out", folder / "scan")
    scanned = pd.read_parquet(folder / "scan/scores")
    nearest = scanned.llm_score.rank(ascending=False).sort_values().index[:100]  # the threshold lies among these
    local = load_detector(detector).detect([texts[at] for at in nearest])
    with serving(detector) as server:
        client = load_detector(server.url)
        served = [client.detect([texts[at]])[0] for at in nearest]
    for name, decisions in (("the API", local), ("the server, one by one", served)):
        same = (scanned.verdict[nearest] == [decision.verdict for decision in decisions]).sum()
        gap = (scanned.llm_score[nearest] - [decision.llm_score for decision in decisions]).abs().max()
        print(f"  {name}: {same} of the 100 highest have the scan's verdict; scores differ by up to {gap:.1e}")


def memory(_: str, folder: Path) -> None:
    """A tiny classifier on distinct texts of 13 words."""
    texts = passages(5000)
    model = save_tiny_models(folder / "models", texts[:500]).detector
    openings = [" ".join(text.split()[:12]) for text in texts]
    for count in (100_000, 1_000_000):
        corpus = _corpus(folder, (f"{text} {n}" for n, text in zip(range(count), itertools.cycle(openings))))
        command = "scan", corpus, "--detector", model, "--out", folder / str(count)
        (seconds, peak), again = run_rayrag(*command), run_rayrag(*command)[0]
        print(
            f"{count:,} documents: {seconds:.0f} s, {peak:.2f} GB over all processes; unchanged, again: {again:.0f} s"
        )


def replicas(detector: str, _: Path) -> None:
    """Clients ask for one passage after another, without a cache. One of two replicas is killed after 15 s."""
    texts = passages(100, seed=2)
    expected = [decision.verdict for decision in load_detector(detector).detect(texts)]
    with serving(detector, "serve.replicas=2", "serve.cache_mb=0") as server, ThreadPoolExecutor() as threads:
        started = time.monotonic()

        def client(first: int) -> list[tuple[float, float, str]]:
            rows = []
            for at in itertools.cycle(range(first, len(texts), CLIENTS)):
                if (sent := time.monotonic() - started) > LOAD_SECONDS:
                    break
                reply = server.client.post("/v1/detect", json={"texts": [texts[at]]})
                is_right = reply.is_success and reply.json()["results"][0]["verdict"] == expected[at]
                outcome = "right" if is_right else "wrong" if reply.is_success else str(reply.status_code)
                rows.append((sent, time.monotonic() - started - sent, outcome))
            return rows

        replies = threads.map(client, range(CLIENTS))
        time.sleep(15)
        server.replicas()[0].kill()
        rows = pd.DataFrame(itertools.chain(*replies), columns=["sent", "seconds", "outcome"])
        alive = len(server.replicas())
    for period, mine in rows.groupby(pd.cut(rows.sent, [0, 15, 35, LOAD_SECONDS]), observed=True):
        p50, p99 = 1000 * mine.seconds[mine.outcome == "right"].quantile([0.5, 0.99])
        print(f"{period} s: {mine.outcome.value_counts().to_dict()}, p50 {p50:.0f} ms, p99 {p99:.0f} ms")
    print(f"{alive} replicas at the end")


def _corpus(folder: Path, texts) -> Path:
    with (folder / "corpus.jsonl").open("w") as file:
        file.writelines(json.dumps({"id": at, "text": text}) + "\n" for at, text in enumerate(texts))
    return folder / "corpus.jsonl"


if __name__ == "__main__":
    with_workers_allocator()
    cases = {"filter": filtering, "scan": scanning, "agreement": agreement, "memory": memory, "replicas": replicas}
    for case in sys.argv[2:] or cases:
        with tempfile.TemporaryDirectory() as scratch:
            cases[case](sys.argv[1], Path(scratch))
