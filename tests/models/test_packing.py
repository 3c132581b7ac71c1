import pytest
import torch
import transformers

from rayrag.config.schema import ModelConfig
from rayrag.models.sequence_classifier import SequenceClassifier


@pytest.mark.parametrize("family", ["bert", "roberta", "xlm-roberta"])
def test_packed_logits_are_those_of_the_model_on_each_pair_alone(tiny_models, tmp_path, wiki_passages, family):
    size = {
        "vocab_size": 2000,
        "hidden_size": 256,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "intermediate_size": 256,
    }
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(family, **size, initializer_range=0.1)
    model = transformers.AutoModelForSequenceClassification.from_config(config).eval()
    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny_models.detector)
    model.save_pretrained(tmp_path), tokenizer.save_pretrained(tmp_path)
    texts = [passage.text[: 40 * (1 + at % 5)] for at, passage in enumerate(wiki_passages[:12])] + ["a", "b"]

    ours = SequenceClassifier(ModelConfig(model=str(tmp_path), dtype="float32"), 512).logits(
        texts, ["why"] * len(texts)
    )

    theirs = torch.cat([model(**tokenizer("why", text, return_tensors="pt")).logits for text in texts])
    assert torch.allclose(ours, theirs.double(), atol=1e-4) and theirs.std(dim=0).min() > 0.01
