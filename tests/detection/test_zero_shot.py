import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from rayrag.config.schema import DetectorConfig
from rayrag.detection.detectors import load_scorer, pin_detector
from rayrag.errors import UserError
from rayrag.models.checkpoint import model_folder

TEXTS = ["Luanda is the capital and the largest city of Angola, and its main port on the Atlantic.", "Cats purr a lot."]


def scores(model, kind, texts=TEXTS, **more):
    config = DetectorConfig(model=str(model), kind=kind, dtype="float32", **more)
    return load_scorer(pin_detector("d", config).model.config).score(texts)


@torch.no_grad()
def predictions(folder, text):
    ids = AutoTokenizer.from_pretrained(folder)(text, return_tensors="pt").input_ids
    output = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)(ids, labels=ids)
    return ids[0, 1:], output.logits[0, :-1], output.loss.item()


def test_the_analytic_criterion_agrees_with_sampling_on_a_real_model():
    model = "HuggingFaceTB/SmolLM2-135M-Instruct"
    torch.manual_seed(0)
    for text, score in zip(TEXTS, scores(model, "fast-detectgpt"), strict=True):
        tokens, logits, _ = predictions(model_folder(model, None), text)
        each_position = torch.distributions.Categorical(logits=logits)
        drawn = logits.log_softmax(1).gather(1, torch.multinomial(each_position.probs, 20_000, True)).sum(0)
        estimate = (each_position.log_prob(tokens).sum() - drawn.mean()) / drawn.std()
        assert score == pytest.approx(estimate.item(), abs=0.05)


def test_log_likelihood_and_binoculars_follow_their_definitions(tiny_models, tmp_path):
    observer = AutoModelForCausalLM.from_pretrained(tiny_models.generator)
    observer.lm_head.weight.data *= 0.5
    for part in (observer, AutoTokenizer.from_pretrained(tiny_models.generator)):
        part.save_pretrained(tmp_path)
    likelihoods = scores(tiny_models.generator, "log-likelihood")
    binoculars = scores(tiny_models.generator, "binoculars", reference_model=str(tmp_path))
    for text, likelihood, score in zip(TEXTS, likelihoods, binoculars, strict=True):
        _, logits, loss = predictions(tiny_models.generator, text)
        cross = torch.nn.functional.cross_entropy(logits, predictions(tmp_path, text)[1].softmax(1)).item()
        assert (likelihood, score) == pytest.approx((-loss, -loss / cross), abs=1e-4)


def test_a_text_of_one_token_is_no_evidence():
    assert scores("HuggingFaceTB/SmolLM2-135M-Instruct", "fast-detectgpt", ["", "a"]) == [0, 0]


def test_an_encoder_is_refused(tiny_models):
    with pytest.raises(UserError, match="needs a causal language model"):
        scores(tiny_models.encoder, "fast-detectgpt")
