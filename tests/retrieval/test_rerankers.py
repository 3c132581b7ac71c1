import pytest
import torch
import transformers

from rayrag.config.schema import RerankerConfig
from rayrag.errors import UserError
from rayrag.models.checkpoint import model_folder
from rayrag.retrieval.rerankers import load_reranker, pin_reranker

QUERY = "What is the capital of Angola?"
PASSAGES = ["Cats purr.", "Angola\nLuanda is the capital of Angola, and its largest city."]


def scores(model, passages=PASSAGES, **settings):
    config = pin_reranker(RerankerConfig(model=str(model), dtype="float32", **settings)).config
    return load_reranker(config).score([QUERY] * len(passages), passages)


def test_monot5_scores_the_first_generated_token():
    """On T5 itself, which has MonoT5's architecture and vocabulary."""
    found = scores("google-t5/t5-small")

    folder = model_folder("google-t5/t5-small", None)
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(folder)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    for passage, score in zip(PASSAGES, found, strict=True):
        inputs = tokenizer(f"Query: {QUERY} Document: {passage} Relevant:", return_tensors="pt")
        [logits] = model.generate(**inputs, max_new_tokens=1, output_logits=True, return_dict_in_generate=True).logits
        false, true = 6136, 1176
        assert score == pytest.approx(logits[0, [false, true]].log_softmax(0)[1].item(), abs=1e-3)


def test_a_model_of_bges_architecture_gives_its_raw_logit(tiny_models, tmp_path):
    settings = transformers.AutoConfig.from_pretrained(tiny_models.reranker).to_dict()
    del settings["model_type"], settings["architectures"]
    model = transformers.XLMRobertaForSequenceClassification(transformers.XLMRobertaConfig(**settings)).eval()
    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny_models.reranker)
    for part in (model, tokenizer):
        part.save_pretrained(tmp_path)
    with torch.no_grad():
        expected = [model(**tokenizer(QUERY, passage, return_tensors="pt")).logits.item() for passage in PASSAGES]
    assert scores(tmp_path) == pytest.approx(expected, abs=1e-4)


def test_a_classifier_with_two_labels_is_no_reranker(tiny_models):
    with pytest.raises(UserError, match="neither a cross-encoder"):
        scores(tiny_models.detector)
