import itertools
import math
from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers

from rayrag.config.loading import load_config
from rayrag.config.schema import CalibrationConfig, GeneratorConfig, WatermarkConfig
from rayrag.detection.calibration import Sample, calibrate
from rayrag.detection.policy import Chain, Policy
from rayrag.errors import UserError
from rayrag.generation.generators import load_generator, pin_generator, watermark_of
from rayrag.generation.protocol import Request
from rayrag.storage.location import Location
from rayrag.watermark.detector import WatermarkDetector, z_scores
from rayrag.watermark.green_lists import GreenLists
from rayrag.watermark.spec import pin_watermark, read_spec, save_spec
from tests.stand_ins import Detector

GPT2 = "distilbert/distilgpt2"
SECRET = "correct horse battery staple"


@pytest.mark.parametrize(("key", "gamma", "size"), [(15485863, 0.25, 50257), (2**63 + 9, 0.5, 1001)])
def test_the_green_lists_are_those_of_transformers(monkeypatch, key, gamma, size):
    monkeypatch.setenv("RAYRAG_WATERMARK_KEY", str(key))
    theirs = transformers.WatermarkLogitsProcessor(size, "cpu", gamma, 1.5, key)
    previous = torch.tensor([0, 1, 13, size - 1])
    lists = GreenLists(WatermarkConfig(gamma=gamma, delta=1.5, vocab_size=size))
    ours = lists.favour(torch.zeros(4, size), previous, [0, 1, 2, 3])
    assert torch.equal(ours, theirs(previous[:, None], torch.zeros(4, size)))


def test_a_repeated_pair_counts_once():
    lists = GreenLists(WatermarkConfig(key_env=None, vocab_size=100))
    theirs = transformers.WatermarkLogitsProcessor(100, "cpu")
    rows = [[3, 9] * 40, np.random.default_rng(0).integers(12, size=90).tolist(), [5], []]

    def expected(row):
        pairs = set(itertools.pairwise(row))
        green = sum(token in theirs._get_greenlist_ids(torch.tensor([before])) for before, token in pairs)
        return (green - len(pairs) / 4) / math.sqrt(len(pairs) * 3 / 16) if pairs else 0

    assert z_scores(rows, lists) == pytest.approx(list(map(expected, rows)))
    assert z_scores([[]], lists).tolist() == [0]


def test_text_from_either_generator_is_detected_by_its_key_alone(monkeypatch, wiki_passages):
    config = GeneratorConfig(model=GPT2, dtype="float32", watermark=WatermarkConfig(key_env=None))
    pinned = pin_generator("gpt2", config).config
    requests = [Request("The old harbour", 1, 64, 0.7, mark, True) for mark in (watermark_of(pinned), "")]
    marked, plain = load_generator(pinned).generate(requests)
    torch.manual_seed(0)
    theirs = transformers.pipeline("text-generation", GPT2)(
        "The old harbour", min_new_tokens=64, max_new_tokens=64, watermarking_config=transformers.WatermarkingConfig()
    )[0]["generated_text"]
    detector = WatermarkDetector([pinned.watermark])
    monkeypatch.setenv("RAYRAG_WATERMARK_KEY", SECRET)
    stranger = WatermarkDetector([pin_watermark("other", WatermarkConfig(tokenizer=GPT2))])

    assert min(detector.score([marked, theirs])) > 4
    assert max(detector.score([plain, *(p.text for p in wiki_passages[:20])]) + stranger.score([marked])) < 4


def test_a_saved_spec_holds_no_key_and_refuses_another(monkeypatch, tiny_models, tmp_path):
    monkeypatch.setenv("RAYRAG_WATERMARK_KEY", "918273645")
    file = Location.of(tmp_path / "spec.yaml")
    save_spec(file, pin_watermark("spec", WatermarkConfig(tokenizer=tiny_models.generator)))
    assert b"918273645" not in file.read_bytes()
    assert load_config(None, [], str(file)).detector.watermark == [read_spec(file)]
    monkeypatch.setenv("RAYRAG_WATERMARK_KEY", SECRET)
    with pytest.raises(UserError, match="not the key that this spec was saved with"):
        pin_watermark("spec", read_spec(file))
    monkeypatch.delenv("RAYRAG_WATERMARK_KEY")
    with pytest.raises(UserError, match="set that to a long, secret phrase"):
        pin_watermark("spec", replace(read_spec(file), key_check=None))


@pytest.mark.parametrize("setting", ["watermark=918273645", "watermark.key_env=k918273645", "watermark.key=918273645"])
def test_a_key_that_is_typed_into_a_setting_is_refused_and_not_repeated(setting):
    with pytest.raises(UserError) as refusal:
        load_config("demo", [f"generators.smol.{setting}"])
    assert "918273645" not in str(refusal.value)


class _FalseAlarms:
    def score(self, texts, questions=None):
        return [5.0 if len(text) % 33 == 0 and len(text.split()) == 100 else 0.0 for text in texts]


def test_a_chain_holds_its_fpr_although_the_watermark_uses_some_of_it(wiki_passages):
    texts = [passage.text for passage in wiki_passages]
    known, new = list(map(Sample, texts[::2])), texts[1::2]
    chain = Chain(_FalseAlarms(), Detector())

    def fpr(calibrated_as):
        policy, _ = calibrate(Policy(), calibrated_as, known, 0.05, CalibrationConfig())
        return np.mean([not decision.kept for decision in policy.decide(chain, new, [""] * len(new))])

    assert 0.03 < fpr(chain) < 0.062 < fpr(chain.classifier)
    with pytest.raises(UserError, match="carry the watermark"):
        calibrate(Policy(), chain, known, 0.01, CalibrationConfig())
