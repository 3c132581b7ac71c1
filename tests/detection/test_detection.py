import pytest
import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from rayrag.config.schema import DetectorConfig, RerankerConfig
from rayrag.detection.detectors import load_scorer, pin_detector
from rayrag.detection.policy import Policy
from rayrag.detection.view import TextView
from rayrag.errors import StageError, UserError
from rayrag.retrieval.rerankers import load_reranker
from tests.stand_ins import Detector

TEXTS = ["A short one.", "A longer one " * 400, "One of middle length " * 5]


def one_at_a_time(folder, inputs):
    model, tokenizer = (
        AutoModelForSequenceClassification.from_pretrained(folder),
        AutoTokenizer.from_pretrained(folder),
    )
    with torch.no_grad():
        return torch.cat([model(**tokenizer(*row, truncation=True, return_tensors="pt")).logits for row in inputs])


@pytest.mark.parametrize("questions", [None, ["Who?", "When?", "Where?"]])
def test_the_score_is_the_probability_of_the_label_named_fake(tiny_models, questions):
    pinned = pin_detector("d", DetectorConfig(model=tiny_models.detector, dtype="float32"))
    inputs = zip(questions, TEXTS, strict=True) if questions else zip(TEXTS)
    expected = one_at_a_time(tiny_models.detector, inputs).softmax(dim=1)[:, 0]
    assert load_scorer(pinned.model.config).score(TEXTS, questions) == pytest.approx(expected.tolist(), abs=1e-5)


def test_the_rerankers_score_is_its_logit(tiny_models):
    reranker = load_reranker(RerankerConfig(model=tiny_models.reranker, dtype="float32"))
    expected = one_at_a_time(tiny_models.reranker, [("Who?", text) for text in TEXTS])[:, 0]
    assert reranker.score(["Who?"] * 3, TEXTS) == pytest.approx(expected.tolist(), abs=1e-4)


def test_an_unclear_label_order_is_refused_until_stated(tiny_models):
    with pytest.raises(UserError, match=r"Set d\.llm_label"):
        pin_detector("d", DetectorConfig(model=tiny_models.unlabelled))
    assert pin_detector("d", DetectorConfig(model=tiny_models.unlabelled, llm_label=0)).model.config.llm_label == 0


def test_a_tie_is_kept_and_a_score_that_is_no_number_is_an_error():
    assert Policy(0.5).decide(Detector(score=0.5), ["text"], [""])[0].kept
    assert not Policy(0.5).decide(Detector(score=0.51), ["text"], [""])[0].kept
    with pytest.raises(StageError):
        Policy(0.5).decide(Detector(score="nan"), ["text"], [""])


def test_a_window_and_a_paragraph_look_alike():
    window = 'of them, he said ""yes"" ( twice ) , in 1990\u20131991 and th\u200b\u0435n lef'
    paragraph = "Of these, he said \u201cyes\u201d (**twice**), in 1990-1991 and\nthen left."
    assert TextView(60).of(window) == TextView(60).of(paragraph) == 'he said "yes" (twice), in 1990-1991 and then'
