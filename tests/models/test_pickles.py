import json
import shutil

import pytest
import torch
from safetensors.torch import load_file

from rayrag import RayragError, load_detector
from rayrag.config.schema import DetectorConfig
from rayrag.detection.detectors import load_scorer


def test_pickled_weights_are_loaded_only_when_allowed(tiny_models, tmp_path):
    folder = shutil.copytree(tiny_models.detector, tmp_path / "model")
    torch.save(load_file(folder / "model.safetensors"), folder / "pytorch_model.bin")
    [expected] = load_detector(folder).detect(["Some text."])
    (folder / "model.safetensors").unlink()
    with pytest.raises(RayragError, match=r"detector\.allow_pickle=true"):
        load_detector(folder)
    with pytest.raises(RayragError, match="only as a pickle"):
        load_scorer(DetectorConfig(model=str(folder), llm_label=0))
    [decision] = load_detector(folder, allow_pickle=True).detect(["Some text."])
    assert decision.llm_score == pytest.approx(expected.llm_score, abs=1e-5)


def test_a_models_own_code_is_neither_run_nor_asked_about(tiny_models, tmp_path, monkeypatch):
    folder = shutil.copytree(tiny_models.detector, tmp_path / "model")
    (folder / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    classes = {"AutoConfig": "own.Config", "AutoModelForSequenceClassification": "own.Model"}
    config = json.loads((folder / "config.json").read_text()) | {"model_type": "own", "auto_map": classes}
    (folder / "config.json").write_text(json.dumps(config))
    monkeypatch.setattr("builtins.input", lambda _: "y")
    with pytest.raises(RayragError, match="needs code of its own"):
        load_detector(folder)
    assert not (tmp_path / "ran").exists()
