import os
from pathlib import Path

import pytest
import yaml

from rayrag.config.loading import load_config
from rayrag.config.schema import Resources
from rayrag.runtime.session import prepare_environment, ray_session
from tests.harness import STAND_INS, rayrag

os.environ.pop("RAY_ADDRESS", None)
# Tests run side by side, and a thread that spins while it waits takes the core of another.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
prepare_environment(Resources())


@pytest.fixture(scope="session")
def public_data():
    if not os.environ.get("RAYRAG_TEST_DATA"):
        pytest.skip("RAYRAG_TEST_DATA does not name a folder of public data")
    return Path(os.environ["RAYRAG_TEST_DATA"])


@pytest.fixture(scope="session")
def ray():
    """One embedded Ray for all commands that the tests run in this process."""
    with ray_session(Resources(cpus=2)):
        yield


@pytest.fixture(scope="session")
def wiki_passages():
    from rayrag.corpus.chunking import cut
    from rayrag.corpus.documents import read_documents
    from rayrag.storage.location import Location

    demo = load_config("demo")
    return [p for document in read_documents([Location.of(demo.corpus[0])]) for p in cut(document, demo.index)]


@pytest.fixture(scope="session")
def wiki_index(ray, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wiki") / "index"
    assert rayrag("index", load_config("demo").corpus[0], "--out", folder, "resources.shard_documents=40") == 0
    return folder


@pytest.fixture(scope="session")
def study(wiki_index, tmp_path_factory):
    """A config of real text and stand-in models."""
    questions = load_config("demo").questions["wiki"]
    settings = {
        "corpus": str(wiki_index),
        "questions": {"wiki": questions},
        "report": False,
        "num_questions": 8,
        "loops": 3,
        "candidates": 20,
        "context_passages": 3,
        "arms": ["none", "ots", "oracle"],
        "reranker": {"plugin": f"{STAND_INS}:Reranker"},
        "generators": {"echo": {"plugin": f"{STAND_INS}:Generator"}},
        "judge": {"generator": "echo"},
        "generation": {"passages_per_question": 3},
        "detectors": {"ots": {"plugin": f"{STAND_INS}:Detector"}},
    }
    file = tmp_path_factory.mktemp("study") / "study.yaml"
    file.write_text(yaml.safe_dump(settings))
    return file


@pytest.fixture(scope="session")
def finished_run(study, tmp_path_factory):
    """The undisturbed run that others are compared with. Tests change only copies of it."""
    folder = tmp_path_factory.mktemp("finished") / "run"
    assert rayrag("run", study, "--out", folder) == 0
    return folder


@pytest.fixture(scope="session")
def tiny_models(wiki_passages, tmp_path_factory):
    from tests.tiny_models import save_tiny_models

    return save_tiny_models(tmp_path_factory.mktemp("models"), [passage.text for passage in wiki_passages[::4]])
