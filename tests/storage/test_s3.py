"""Against moto's S3 server on loopback."""

import boto3
import pandas as pd
import pytest
from moto.server import ThreadedMotoServer

from rayrag.config.loading import load_config
from rayrag.errors import UserError
from rayrag.storage import location, lock
from rayrag.storage.location import Location
from tests.harness import start_rayrag


@pytest.fixture
def bucket(monkeypatch, tmp_path):
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    settings = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{server.get_host_and_port()[1]}",
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "test",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "RAYRAG_CACHE": str(tmp_path / "cache"),
    }
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    location._s3.cache_clear()
    boto3.client("s3").create_bucket(Bucket="bucket")
    yield Location.of("s3://bucket")
    server.stop()


def test_a_live_lease_blocks_and_a_dead_one_does_not(bucket, monkeypatch):
    monkeypatch.setattr(lock, "HEARTBEAT_SECONDS", 0.3)
    (bucket / "run/.leases/dead").write_json(0)
    with lock.locked(bucket / "run"), pytest.raises(UserError, match="another rayrag"), lock.locked(bucket / "run"):
        pass
    assert not (bucket / "run/.leases").files()


@pytest.mark.slow
@pytest.mark.long
def test_a_run_reads_from_and_writes_to_s3(bucket, study, finished_run, tiny_models, tmp_path):
    demo = load_config("demo")
    for name, source in (("corpus/wiki.xml.bz2", demo.corpus[0]), ("questions.jsonl", demo.questions["wiki"])):
        (bucket / f"in/{name}").write_bytes(Location.of(source).read_bytes())
    settings = [
        "corpus=s3://bucket/in/corpus",
        "questions.wiki=s3://bucket/in/questions.jsonl",
        "loops=2",
        "arms=none,ft",
        f"training={{base: {tiny_models.encoder}, target_fpr: 0.1, batch_size: 16}}",
        "synthesis={num_questions: 40, calibration_passages: 30}",
        "resources.checkpoint_seconds=0.001",
    ]
    process = start_rayrag("run", study, "--out", "s3://bucket/run", *settings)
    output = process.communicate(timeout=600)[0]

    assert process.returncode == 0, output
    stored = (bucket / "run/candidates/none.002.parquet").read_table().to_pandas()
    pd.testing.assert_frame_equal(stored, pd.read_parquet(finished_run / "candidates/none.002.parquet"))
    assert (bucket / "run/loops/ft.002.json").is_file()
    assert list((tmp_path / "cache").rglob("bm25/00000/rows.npy"))
