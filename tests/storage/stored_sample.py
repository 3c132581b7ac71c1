"""A small folder of each kind, as this release stores it. Write one for each new format, and never replace an old one.

python -m tests.storage.stored_sample

Its human text is from the 2016 English Wikipedia (CC BY-SA). Its questions are model-written.
"""

import json
import os
import shutil
import tarfile
import tempfile
from pathlib import Path

import yaml

from rayrag.config.loading import load_config
from rayrag.config.schema import Resources
from rayrag.corpus.chunking import cut
from rayrag.corpus.documents import read_documents
from rayrag.runtime.session import ray_session
from rayrag.storage.location import Location
from rayrag.storage.manifest import FORMAT
from tests.harness import STAND_INS, rayrag

SAMPLES = Path(__file__).parent / "samples"
DENSE = "retriever={plugin: 'stand_ins.py:Encoder', kind: dense, faiss: ivfpq}"
_CONTINUING = "generators.echo.in_loop=false", "generators.tiny.in_loop=true"
COMMANDS = {
    "index": ["index", "corpus.jsonl", "--out", "index", DENSE],
    "bm25.trec": ["search", "index", "questions.jsonl", "--out", "bm25.trec", "candidates=5"],
    "dense.trec": ["search", "index", "questions.jsonl", "--out", "dense.trec", "candidates=5", DENSE],
    "run": ["run", "study.yaml", "--out", "run"],
    "calibrated": ["calibrate", "corpus.jsonl", "--detector", "stand_ins.py:Detector", "--out", "calibrated"],
    "scan": ["scan", "corpus.jsonl", "--detector", "run/detectors/rad", "--out", "scan", "detector.dtype=float32"],
    "evaluation": ["evaluate", "run", "--detector", "calibrated", "--out", "evaluation"],
    "texts": ["paraphrase", "build", "study.yaml", "--out", "texts", *_CONTINUING],
    "pairings": ["paraphrase", "evaluate", "texts", "--detector", "watermark", "--out", "pairings"],
}
_PLACE = "/sample"


def unpack(archive, folder):
    """As if it had been made in that folder."""
    with tarfile.open(archive) as packed:
        packed.extractall(folder, filter="data")
    _move(folder, _PLACE, str(folder))


def _move(folder, old, new):
    for file in (file for file in folder.rglob("*") if file.suffix in (".json", ".yaml", ".md")):
        file.write_text(file.read_text().replace(f"{old}/", f"{new}/"))


def _write_inputs(folder):
    from tests.tiny_models import save_tiny_models

    demo = load_config("demo")
    articles = read_documents([Location.of(demo.corpus[0])])
    passages = [passage for article in articles for passage in cut(article, demo.index)][::13]
    rows = [{"id": passage.id, "text": " ".join(passage.text.split()[:50])} for passage in passages]
    (folder / "corpus.jsonl").write_text("\n".join(map(json.dumps, rows)))
    (folder / "questions.jsonl").write_bytes(
        b"\n".join(Location.of(demo.questions["wiki"]).read_bytes().splitlines()[:40])
    )
    (folder / "CREDITS").write_text(__doc__.splitlines()[-1])
    shutil.copy(STAND_INS, folder)
    save_tiny_models(folder / "models", [row["text"] for row in rows], vocabulary=300, width=8)
    for unused in ("reranker", "detector", "unlabelled", "seq2seq"):
        shutil.rmtree(folder / "models" / unused)
    tiny = {"model": "models/generator", "max_new_tokens": 32, "in_loop": False, "watermark": {"key_env": None}}
    settings = {
        "corpus": "index",
        "questions": "questions.jsonl",
        "num_questions": 4,
        "loops": 2,
        "candidates": 8,
        "arms": ["none", "ots", "rad"],
        "report": False,
        "reranker": {"plugin": "stand_ins.py:Reranker"},
        "generators": {"echo": {"plugin": "stand_ins.py:Generator"}, "tiny": tiny},
        "detectors": {"ots": {"plugin": "stand_ins.py:Detector"}},
        "likelihoods": {"scorer": {"model": "models/generator"}},
        "synthesis": {"num_questions": 30, "calibration_passages": 30},
        "training": {"base": "models/encoder", "target_fpr": 0.1},
        "paraphrasers": {"echo": {}},
        "paraphrase": {"sources": {"wiki": {"file": "corpus.jsonl", "summarize": False}}, "pairs": 4, "rounds": 1},
    }
    (folder / "study.yaml").write_text(yaml.safe_dump(settings))


def _anonymous(member):
    if member.name.endswith((".lock", "__pycache__")):
        return None
    return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, ray_session(Resources()):
        os.chdir(scratch)
        _write_inputs(Path(scratch))
        for command in COMMANDS.values():
            assert rayrag(*command) == 0
        _move(Path(scratch), scratch, _PLACE)
        with tarfile.open(SAMPLES / f"format-{FORMAT}.tar.xz", "x:xz") as archive:
            archive.add(scratch, ".", filter=_anonymous)
