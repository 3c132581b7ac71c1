from types import SimpleNamespace

import pynvml
import pytest

from rayrag.runtime.hardware import GB, this_machine


@pytest.mark.parametrize(
    ("visible", "expected"), [(None, (2, 4, "float16")), ("1", (1, 24, "bfloat16")), ("GPU-1", (1, 24, "bfloat16"))]
)
def test_only_the_visible_cards_count(monkeypatch, visible, expected):
    driver = {
        "nvmlInit": lambda: None,
        "nvmlDeviceGetCount": lambda: 2,
        "nvmlDeviceGetHandleByIndex": lambda index: index,
        "nvmlDeviceGetUUID": lambda card: f"GPU-{card}",
        "nvmlDeviceGetMemoryInfo": lambda card: SimpleNamespace(total=(4, 24)[card] * GB),
        "nvmlDeviceGetCudaComputeCapability": lambda card: ((7, 5), (8, 9))[card],
    }
    for name, function in driver.items():
        monkeypatch.setattr(pynvml, name, function)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    if visible:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    machine = this_machine()
    assert (machine.gpus, machine.gpu_memory_gb, machine.dtype) == expected
