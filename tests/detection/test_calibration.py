import json
import zlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit
from scipy.stats import norm

from rayrag.config.schema import CalibrationConfig
from rayrag.detection.calibration import Sample, calibrate, conformal_threshold
from rayrag.detection.contamination import suspected_llm_text
from rayrag.detection.gaussians import Gaussians
from rayrag.detection.policy import Policy
from rayrag.detection.windows import windows
from rayrag.errors import UserError

CONFIG = CalibrationConfig(window_words=100)


class Noisy:
    """Like a real detector, it is less sure of short text."""

    def score(self, texts, questions=None):
        noise = norm.ppf([(zlib.crc32(text.encode()) + 0.5) / 2**32 for text in texts])
        return [n * 10 / len(t.split()) ** 0.5 + 20 * ("delve" in t) for n, t in zip(noise, texts, strict=True)]


def human(lengths, seed):
    draw = np.random.default_rng(seed)
    return [" ".join(map(str, draw.integers(1000, size=length).tolist())) for length in lengths]


def flagged(policy, texts):
    return np.mean([decision.verdict == "llm" for decision in policy.decide(Noisy(), texts, [""] * len(texts))])


def calibrated(texts, fpr=0.1):
    return calibrate(Policy(), Noisy(), list(map(Sample, texts)), fpr, CONFIG)[0]


def test_the_threshold_keeps_its_rate_on_average():
    samples = np.random.default_rng(0).random((3000, 59))
    rates = [1 - conformal_threshold(sample.tolist(), 0.05) for sample in samples]
    assert np.mean(rates) == pytest.approx(0.05, abs=0.002)


def test_a_sample_too_small_for_the_rate_is_refused():
    assert conformal_threshold(list(range(99)), 0.01) == 98
    with pytest.raises(UserError, match="needs 99"):
        conformal_threshold(list(range(98)), 0.01)


@pytest.mark.parametrize("lengths", [range(15, 30), range(50, 80), range(101, 200), range(900, 1000)])
def test_a_calibration_on_passages_of_one_length_holds_at_other_lengths(lengths):
    texts = human(np.resize(lengths, 300), 99)
    assert np.mean([flagged(calibrated(human([100] * 100, seed)), texts) for seed in range(8)]) < 0.125


def test_the_rate_holds_per_document_and_llm_text_within_one_is_found():
    policy = calibrated(human([500] * 1500, 0))
    assert 0.07 < flagged(policy, human([500] * 1500, 1)) < 0.13

    before, after = human([420, 79], 2)
    [decision] = policy.decide(Noisy(), [text := f"{before} delve {after}"], [""])
    assert decision.verdict == "llm" and ["delve" in text[start:end] for start, end in decision.spans] == [True]


def test_excerpts_do_not_lower_the_threshold_of_whole_texts():
    def whole(seed):
        return [f"{text} delve" for text in human([19] * 400, seed)]

    assert flagged(calibrated([*whole(0)[:60], *human([100] * 200, 1)], fpr=0.01), whole(2)) < 0.05


def test_a_short_text_is_kept_as_an_abstention_and_a_policy_survives_its_record():
    policy = calibrated(human([100] * 50, 0))
    short, long = policy.decide(Noisy(), ["delve " * 14, "delve " * 15], ["", ""])
    assert (short.verdict, short.kept, long.verdict) == ("abstain", True, "llm")
    assert Policy.from_record(json.loads(json.dumps(policy.to_record()))) == policy


@settings(derandomize=True, deadline=None)
@given(st.integers(1, 60), st.integers(1, 12))
def test_windows_cover_every_word_and_are_of_one_size(count, size):
    text = " \n".join(map(str, range(count)))
    pieces = [text[start:end].split() for start, end in windows(text, size)]
    assert {word for piece in pieces for word in piece} == set(text.split())
    assert set(map(len, pieces)) == {min(size, count)} and len(pieces) == -(-count // size)


def test_llm_text_in_the_sample_is_found_but_a_clean_sample_or_a_weak_detector_loses_nothing():
    draw = np.random.default_rng(0)
    people, llm, known = draw.normal(-4, 1, 1900), draw.normal(4, 1, 100), draw.normal(4, 1, 300)

    def suspects(sample, reference):
        return suspected_llm_text(expit(sample), expit(reference), 0.01)

    found = suspects([*people, *llm], known)
    assert len(found) > 85 and sum(at < 1900 for at in found) <= 2
    assert not any(suspects(people, known - 8 + gap) for gap in (0.5, 1.5, 2, 3, 8))
    assert not any(suspects(draw.standard_t(3, 700), draw.normal(gap, 1, 120)) for gap in (3, 4) * 20)


def test_the_gaussians_give_equation_4_and_never_fall():
    """With the paper's own parameters, whose curves cross at 0.19 and again near -9.3."""
    paper = Gaussians(-0.545, 1.021, 0.762, 1.175)
    llm, people = norm.pdf(1.0, 0.762, 1.175), norm.pdf(1.0, -0.545, 1.021)
    assert paper.probability(1.0) == pytest.approx(llm / (llm + people))
    assert paper.probability(0.18) < 0.5 < paper.probability(0.2)
    for gaussians in (paper, Gaussians(0, 2, 1, 1)):
        assert (np.diff([gaussians.probability(x) for x in range(-200, 200)]) >= 0).all()
