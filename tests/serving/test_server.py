import ipaddress
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cohere
import httpx
import pytest
import yaml

from rayrag import Filter, RayragError, load_detector
from rayrag.adapters.langchain import RayragCompressor
from tests.harness import STAND_INS, logged_calls, rayrag, wait_until
from tests.server import serving

pytestmark = pytest.mark.slow

WORDS = f"{STAND_INS}:WordDetector"
KEY = "planted-key-4471"
RANKING = ["we delve into old ships", "a plain field", "old ships sail", "we delve", "ships", "never scored"]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    log = tmp_path_factory.mktemp("server") / "log"
    settings = [
        f"detector.options={{log: {log}, seconds_per_input: 0.01}}",
        f"reranker.plugin={STAND_INS}:Reranker",
        "serve={replicas: 2, max_requests: 4, max_body_mb: 0.2, max_characters: 5000, max_documents: 300}",
    ]
    # Ray's sockets need a short path.
    with tempfile.TemporaryDirectory(dir="/tmp") as logs:
        with serving(WORDS, *settings, key=KEY, RAY_TMPDIR=logs) as running:
            running.log, running.logs = log, Path(logs)
            yield running
        assert running.process.returncode == 0 and "PLANTED" not in running.output and KEY not in running.output


def _post(server, path, **body):
    return server.client.post(path, json=body)


def test_the_server_gives_the_verdicts_of_the_api_and_scores_only_what_top_n_needs(server):
    local, served = load_detector(WORDS), load_detector(server.url, KEY)
    documents = [*RANKING[:3], {"text": "known", "verdict": "llm"}, *RANKING[3:]]
    assert Filter(served, top_n=3)("q", documents) == Filter(local, top_n=3)("q", documents)
    reply = _post(server, "/v1/filter", query="q", documents=documents, top_n=3).json()
    assert [[result["index"] for result in reply[part]] for part in ("kept", "dropped")] == [[1, 2, 5], [0, 3, 4]]
    assert (reply["dropped"][1]["reason"], reply["unexamined"]) == ("stated in the metadata", 1)
    assert not any("never scored" in call["inputs"] for call in logged_calls(server.log))
    texts = [*RANKING[:3], "", " half an emoji \ud83d", "plain " * 300 + "delve " * 300]
    assert served.detect(texts) == local.detect(texts)
    assert served.version == server.client.get("/health").json()["detector_version"]


def test_an_adapter_takes_the_url(server, monkeypatch):
    from langchain_core.documents import Document

    monkeypatch.setenv("RAYRAG_API_KEY", KEY)
    kept = RayragCompressor(server.url, top_n=1).compress_documents(list(map(Document, RANKING)), "q")
    assert [document.page_content for document in kept] == ["a plain field"]


def test_coheres_client_gets_the_reranked_human_documents(server):
    client = cohere.ClientV2(api_key=KEY, base_url=server.url)
    reply = client.rerank(model="rerank-v3.5", query="old ships", documents=RANKING[:5], top_n=2, max_tokens_per_doc=99)
    assert [result.index for result in reply.results] == [2, 4]
    assert 1 > reply.results[0].relevance_score > reply.results[1].relevance_score > 0
    emptied = client.rerank(model="any", query="q", documents=["we delve"])
    assert not emptied.results and emptied.meta.warnings == ["only 0 of 1 documents passed the filter"]
    with pytest.raises(cohere.UnauthorizedError):
        cohere.ClientV2(api_key="wrong", base_url=server.url).rerank(model="any", query="q", documents=["a"])


def test_limits_are_refused_before_any_scoring(server):
    calls = len(logged_calls(server.log))
    assert _post(server, "/v1/detect", texts=["a" * 5001]).status_code == 422
    assert _post(server, "/v1/filter", documents=["a"] * 301).status_code == 422
    assert _post(server, "/v2/rerank", query="q", documents=["a" * 5000] * 50).status_code == 413
    unannounced = iter([b" " * 50_000] * 5)
    assert server.client.post("/v1/detect", content=unannounced).status_code == 413
    assert httpx.get(f"{server.url}/metrics").status_code == 401
    assert len(logged_calls(server.log)) == calls


def test_concurrent_requests_share_batches_and_overload_is_shed(server):
    def ask(number):
        return _post(server, "/v1/detect", texts=[f"load {number} {n}" for n in range(25)]).status_code

    with ThreadPoolExecutor(30) as threads:
        statuses = set(threads.map(ask, range(30)))
    assert {200} < statuses <= {200, 429, 503}
    assert max(len(call["inputs"]) for call in logged_calls(server.log)) > 25
    wait_until(
        lambda: 'rayrag_requests_total{path="/v1/detect",status="429"}' in server.client.get("/metrics").text, 10
    )


def test_a_failed_detector_gives_an_error_and_no_text_or_key_reaches_a_log(server):
    with pytest.raises(RayragError, match="503") as failure:
        Filter(load_detector(server.url, KEY))("PLANTED query", ["plain", "unscorable PLANTED text"])
    malformed = _post(server, "/v1/detect", texts=[{"a": "PLANTED"}])
    assert malformed.status_code == 422 and "PLANTED" not in malformed.text + str(failure.value)

    def logs():
        return b"".join(file.read_bytes() for file in server.logs.rglob("*") if file.is_file())

    wait_until(lambda: b"The detector failed with ValueError" in logs(), 20)
    assert b"PLANTED" not in logs() and KEY.encode() not in logs()


def test_every_port_is_on_loopback(server):
    sockets = [c for process in server.family() for c in process.net_connections() if c.status == "LISTEN"]
    addresses = {ipaddress.ip_address(socket.laddr.ip.removeprefix("::ffff:")) for socket in sockets}
    assert len(sockets) > 4 and all(address.is_loopback for address in addresses), addresses


def test_schemathesis_finds_no_server_error(server, tmp_path):
    command = [Path(sys.executable).parent / "schemathesis", "run", f"{server.url}/openapi.json", "--seed=1"]
    checks = "--checks=not_a_server_error,response_schema_conformance,status_code_conformance"
    options = [checks, "--max-examples=25", "--phases=coverage,fuzzing", f"--header=Authorization: Bearer {KEY}"]
    run = subprocess.run([*command, *options], capture_output=True, text=True, cwd=tmp_path)
    assert run.returncode == 0, run.stdout


def test_killing_a_replica_under_load_gives_no_wrong_answer_and_it_comes_back(server):
    victim, other = server.replicas()

    def ask(number):
        if number == 20:
            victim.kill()
        reply = _post(server, "/v1/filter", documents=[f"we delve {number}", f"plain {number}"])
        return [result["index"] for result in reply.json()["kept"]] if reply.is_success else None

    with ThreadPoolExecutor(3) as threads:
        answers = list(threads.map(ask, range(120)))
    assert all(answer in ([1], None) for answer in answers) and answers.count(None) < 20 and answers[-1]
    wait_until(lambda: len(set(server.replicas()) - {victim}) == 2 and other.is_running(), 60)


def test_another_address_needs_a_key(monkeypatch, capsys):
    monkeypatch.delenv("RAYRAG_API_KEY", raising=False)
    assert rayrag("serve", "--detector", WORDS, "--host", "0.0.0.0") == 2
    assert "needs an API key" in capsys.readouterr().err


def test_the_rayservice_names_an_application_that_builds_only_with_a_key(monkeypatch):
    from ray.serve.schema import ServeDeploySchema

    from rayrag.models.plugins import import_plugin

    spec = yaml.safe_load((Path(__file__).parents[2] / "cluster/rayservice.yaml").read_text())["spec"]
    [application] = ServeDeploySchema(**yaml.safe_load(spec["serveConfigV2"])).applications
    build, arguments = import_plugin(application.import_path), application.args | {"detector": WORDS}
    monkeypatch.setenv("RAYRAG_API_KEY", "")
    with pytest.raises(RayragError, match="needs an API key"):
        build(arguments)
    monkeypatch.setenv("RAYRAG_API_KEY", KEY)
    assert build(arguments)._bound_deployment.num_replicas == 2
