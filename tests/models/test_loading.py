import shutil

import pytest
import transformers
from safetensors.torch import load_file, save_file

from rayrag import RayragError, load_detector


def changed(source, folder, change):
    weights = shutil.copytree(source, folder / "model") / "model.safetensors"
    save_file(change(load_file(weights)), weights, {"format": "pt"})
    return weights.parent


def test_a_checkpoint_that_lacks_weights_is_refused(tiny_models, tmp_path):
    folder = changed(tiny_models.detector, tmp_path, lambda all: {k: v for k, v in all.items() if "out_proj" not in k})
    with pytest.raises(RayragError, match=r"lacks 2 of its weights, such as classifier\.out_proj\.bias"):
        load_detector(folder)


def test_unused_weights_are_passed_over_in_silence_and_only_for_rayrag(tiny_models, tmp_path, caplog, monkeypatch):
    folder = changed(tiny_models.detector, tmp_path, lambda all: all | {"spare": all["classifier.dense.bias"].clone()})
    monkeypatch.setattr(transformers.logging.get_logger(), "propagate", True)
    load_detector(folder)
    assert "LOAD REPORT" not in caplog.text
    transformers.AutoModelForSequenceClassification.from_pretrained(folder)
    assert "LOAD REPORT" in caplog.text
