import json
import os
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

from rayrag.config.schema import GeneratorConfig
from rayrag.errors import StageError, UserError
from rayrag.generation.cleaning import clean
from rayrag.generation.endpoint_backend import check_endpoint
from rayrag.generation.generators import load_generator
from rayrag.generation.protocol import Request
from rayrag.study.readiness import require_backend
from tests import stand_ins
from tests.harness import rayrag, wait_until
from tests.local_cluster import free_port
from tests.mock_server import completion, mock_server

REQUEST = Request("Hello", 5, 16, 0.7)
KEY = "planted-key-123456"


def endpoint(address, **settings):
    return GeneratorConfig(**{"backend": "openai", "model": "m", "base_url": f"{address}/v1"} | settings)


def test_a_real_server_gives_the_text_of_the_same_model_run_directly(tiny_models):
    port = free_port()
    command = [Path(sys.executable).parent / "transformers", "serve", tiny_models.generator, "--dtype=float32"]
    quiet = {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_UPDATE_CHECK": "1"}
    with subprocess.Popen([*command, "--host=127.0.0.1", f"--port={port}"], env=os.environ | quiet) as server:

        def is_listening():
            with socket.socket() as probe:
                return server.poll() is not None or probe.connect_ex(("127.0.0.1", port)) == 0

        try:
            wait_until(is_listening)
            remote = load_generator(endpoint(f"http://127.0.0.1:{port}", model=tiny_models.generator), concurrency=2)
            requests = [Request(prompt, 0, 6, 0.0) for prompt in ("Ulm is", "The capital of Angola")]
            replies = remote.generate(requests)
        finally:
            server.kill()
    local = load_generator(GeneratorConfig(model=tiny_models.generator, dtype="float32"))
    assert [reply.strip() for reply in replies] == [reply.strip() for reply in local.generate(requests)]
    assert remote.usage["completion_tokens"] == 12


def test_retry_after_is_honoured(monkeypatch):
    waits = []
    monkeypatch.setattr(time, "sleep", waits.append)
    replies = iter([(429, {}, {"Retry-After": "7"}), (503, {}, {}), completion("done")])
    with mock_server(lambda _: next(replies)) as (address, _):
        assert load_generator(endpoint(address)).generate([REQUEST]) == ["done"]
    assert sum(waits[:-1]) == pytest.approx(7, abs=0.5)


def test_concurrency_is_bounded_and_replies_keep_their_order():
    meeting, running, peaks = threading.Barrier(3, timeout=30), set(), []

    def respond(request):
        running.add(request)
        meeting.wait()
        peaks.append(len(running))
        running.remove(request)
        return completion(request.body["messages"][0]["content"])

    with mock_server(respond) as (address, _):
        generator = load_generator(endpoint(address), concurrency=3)
        assert generator.generate([REQUEST._replace(prompt=str(n)) for n in range(12)]) == list(map(str, range(12)))
    assert max(peaks) == 3 and generator.usage == {"prompt_tokens": 84, "completion_tokens": 36}


@pytest.mark.parametrize(
    ("reply", "status"),
    [
        (completion(None), "empty"),
        ((200, {"choices": []}, {}), "empty"),
        (completion("half a", finish_reason="content_filter"), "refusal"),
        (completion(None, message={"content": None, "refusal": "No."}), "refusal"),
        ((400, {"error": {"code": "content_filter", "message": "filtered"}}, {}), "refusal"),
    ],
)
def test_a_reply_without_text_is_counted_and_stops_nothing(reply, status):
    with mock_server(lambda _: reply) as (address, _):
        assert clean(load_generator(endpoint(address)).generate([REQUEST])[0])[1] == status


@pytest.mark.parametrize("reply", [(200, b"<html>Sign in</html>", {}), (200, {"error": "busy"}, {}), (404, {}, {})])
def test_anything_but_a_completion_is_an_error(reply):
    with mock_server(lambda _: reply) as (address, _), pytest.raises(StageError, match=address):
        load_generator(endpoint(address)).generate([REQUEST])


def test_replies_that_came_before_a_failure_are_not_asked_for_again(study, tmp_path):
    def respond(request):
        if len(requests) == 11:
            return 400, {"error": {"message": "a passing fault"}}, {}
        return completion(f"a reply that is long enough, number {len(requests)}")

    with mock_server(respond) as (address, requests):
        remote = f"generators.echo={{plugin: null, backend: openai, model: m, base_url: {address}}}"
        command = ("run", study, "--out", tmp_path, "loops=1", "arms=none", "reranker=null", "answer_loops=[]", remote)
        assert rayrag(*command, "resources.models.echo.concurrency=2") == 1
        assert rayrag(*command) == 0
    assert len(requests) == 2 + 8 * 3 + 1  # two checks, the passages, and the one that failed


def test_only_the_named_key_and_the_wanted_fields_are_sent(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("OPENAI_ORG_ID", KEY)
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", f"X-Gateway-Key: {KEY}\nAuthorization: Bearer {KEY}")
    with mock_server(lambda _: completion("")) as (address, requests):
        load_generator(endpoint(address, options={"temperature": None, "top_k": 3})).generate([REQUEST])
    assert KEY not in str(requests[0].headers)
    assert requests[0].body.keys() == {"model", "messages", "seed", "max_completion_tokens", "top_k"}


def test_the_check_names_a_missing_or_rejected_key_without_showing_it(monkeypatch):
    with mock_server(lambda r: (401, {"error": {"message": f"bad {r.headers['Authorization']}"}}, {})) as (address, _):
        with pytest.raises(UserError, match="MY_KEY, which is not set"):
            require_backend("g", endpoint(address, api_key_env="MY_KEY"))
        monkeypatch.setenv("MY_KEY", KEY)
        with pytest.raises(UserError, match=r"bad Bearer \[key\]"):
            check_endpoint("g", endpoint(address, api_key_env="MY_KEY"))


def test_a_run_totals_the_tokens_and_stores_no_key(study, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("MY_KEY", KEY)

    def respond(request):
        assert request.headers["Authorization"] == f"Bearer {KEY}"
        return completion(stand_ins.Generator().reply(Request(request.body["messages"][0]["content"], 0, 0, 0)))

    with mock_server(respond) as (address, requests):
        remote = (
            f"generators.echo={{plugin: null, backend: openai, model: m, base_url: {address}, api_key_env: MY_KEY}}"
        )
        assert rayrag("run", study, "--out", tmp_path, "loops=1", "arms=none", "reranker=null", remote) == 0

    calls = json.loads((tmp_path / "manifest.json").read_text())["model_calls"]["echo"]
    assert (calls["computed"], calls["prompt_tokens"]) == (len(requests) - 1, 7 * (len(requests) - 1))
    assert not any(KEY.encode() in file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())
    assert KEY not in "".join(capsys.readouterr())


def test_an_endpoint_on_this_machine_is_not_reached_through_a_proxy(monkeypatch):
    with mock_server(lambda _: completion("proxy")) as (proxy, _), mock_server(lambda _: completion("own")) as (own, _):
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("http_proxy", proxy)
        assert load_generator(endpoint(own)).generate([REQUEST]) == ["own"]


def test_a_gateways_replies_are_read_and_one_that_broke_off_is_not_taken():
    parts = [{"type": "thinking", "thinking": "Hm."}, {"type": "text", "text": "Ulm"}]
    replies = iter([completion(parts), completion("", message=None), completion("Half a", finish_reason="error")])
    with mock_server(lambda _: next(replies)) as (address, _):
        generator = load_generator(endpoint(address))
        assert generator.generate([REQUEST, REQUEST]) == ["Ulm", ""]
        with pytest.raises(StageError, match="broke off"):
            generator.generate([REQUEST])
