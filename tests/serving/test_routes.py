import asyncio

from starlette.testclient import TestClient

from rayrag.config.loading import load_config
from rayrag.serving.routes import http_app
from rayrag.serving.settings import settings_of
from tests.harness import STAND_INS


class _Stuck:
    version = "1"

    async def decide(self, texts, query):
        await asyncio.sleep(30)

    def note_request(self, path, status, seconds):
        self.status = status


def test_without_a_key_only_localhost_is_answered_and_a_request_has_a_deadline(monkeypatch):
    monkeypatch.delenv("RAYRAG_API_KEY", raising=False)
    config = load_config(None, ["serve.timeout_seconds=0.05"], f"{STAND_INS}:Detector")
    client = TestClient(http_app(models := _Stuck(), settings_of(config, None)), base_url="http://localhost")
    assert client.post("/v1/detect", json={"texts": ["a"]}, headers={"Host": "page.invalid"}).status_code == 403
    assert client.post("/v1/detect", json={"texts": ["a"]}).status_code == models.status == 503
