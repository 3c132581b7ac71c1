import ast
import importlib
import os
import sys
import zipfile
from types import ModuleType, SimpleNamespace
from unittest.mock import MagicMock

import numpy as np
import pytest
import torch
from transformers import WatermarkLogitsProcessor

from rayrag.config.schema import GeneratorConfig, WatermarkConfig
from rayrag.errors import UserError
from rayrag.generation.generators import load_generator
from rayrag.generation.protocol import Request

SPEC = WatermarkConfig(key_env=None, tokenizer="any", vocab_size=500)
REQUESTS = [Request("What is the capital of France?", seed, 24, 0.7) for seed in (1, 2, 1)]


class Refusal(Exception):
    pass


def result(finish_reason):
    reply = SimpleNamespace(text="Paris", token_ids=[3], finish_reason=finish_reason)
    return SimpleNamespace(prompt_token_ids=[1, 2], outputs=[reply])


@pytest.fixture
def vllm(monkeypatch, tmp_path):
    vllm = MagicMock()
    monkeypatch.setitem(sys.modules, "vllm", vllm)
    monkeypatch.setitem(sys.modules, "vllm.exceptions", SimpleNamespace(VLLMClientError=Refusal))
    monkeypatch.setattr(os, "environ", dict(os.environ))
    (tmp_path / "config.json").write_text('{"n_positions": 1024}')
    return vllm


@pytest.fixture
def calls(vllm, tmp_path):
    """What the adapter asks of vLLM."""
    output = result("stop")
    vllm.LLM.return_value.chat.return_value = [output] * 3
    config = GeneratorConfig(backend="vllm", model=str(tmp_path), watermark=SPEC)
    generator = load_generator(config, gpus=2, gpu_share=0.4)
    assert generator.generate(REQUESTS) == ["Paris"] * 3
    vllm.LLM.return_value.generate.return_value = [output]
    assert generator.generate([Request("The capital is", 3, 24, 0.7, "marked", continues=True)]) == ["Paris"]
    assert generator.usage == {"prompt_tokens": 8, "completion_tokens": 4}
    return vllm


def test_the_engine_gets_its_budget_and_each_request_its_seed(calls):
    engine = calls.LLM.call_args.kwargs
    assert (engine["tensor_parallel_size"], engine["gpu_memory_utilization"]) == (2, 0.4)
    assert [call.kwargs["seed"] for call in calls.SamplingParams.call_args_list] == [1, 2, 1, 3]
    assert engine["max_model_len"] == 1024
    assert os.environ["VLLM_NO_USAGE_STATS"] == "1"


def test_a_model_without_a_chat_template_gets_the_plain_prompt(vllm, tmp_path):
    engine = vllm.LLM.return_value
    engine.get_tokenizer.return_value.chat_template, engine.generate.return_value = None, [result("stop")]
    load_generator(GeneratorConfig(backend="vllm", model=str(tmp_path))).generate(REQUESTS[:1])
    assert engine.generate.call_args.args[0] == [REQUESTS[0].prompt] and not engine.chat.called


@pytest.mark.parametrize(
    ("outcome", "cause"), [([result("length")], "window of 3 tokens"), (Refusal("too long"), "too long")]
)
def test_a_prompt_that_leaves_no_room_for_the_reply_is_the_users_error(vllm, tmp_path, outcome, cause):
    vllm.LLM.return_value.chat.side_effect = [outcome]
    with pytest.raises(UserError, match=cause):
        load_generator(GeneratorConfig(backend="vllm", model=str(tmp_path))).generate(REQUESTS[:1])


@pytest.fixture
def source():
    if not (wheel := os.environ.get("RAYRAG_VLLM_WHEEL")):
        pytest.skip("RAYRAG_VLLM_WHEEL does not name a downloaded vLLM wheel")
    return zipfile.ZipFile(wheel)


def test_the_watermark_implements_vllms_own_interface_and_marks_only_the_rows_that_ask(calls, source, monkeypatch):
    name = "vllm.v1.worker.gpu.sample.logits_processor"
    interface = ModuleType(name)
    monkeypatch.setitem(sys.modules, name, interface)
    exec(source.read(f"{name.replace('.', '/')}/interface.py"), vars(interface))
    module, _, processor = calls.LLM.call_args.kwargs["logits_processors"][0].partition(":")
    processor = getattr(importlib.import_module(module), processor)(None, SimpleNamespace(max_num_reqs=8))
    plain, *_, marked = (SimpleNamespace(**call.kwargs) for call in calls.SamplingParams.call_args_list)
    # Slot 2 is used again by a request without the watermark.
    assert [processor.add_request(*pair) for pair in ((2, marked), (5, marked), (2, plain))] == [True, True, False]
    slots, tokens = torch.tensor([2, 5]), torch.tensor([7, 11], dtype=torch.int32)
    step = interface.LogitsContext(slots, slots, slots.numpy(), torch.zeros(2), tokens, torch.ones(2), np.ones(2))

    logits = processor.apply(torch.zeros(2, 500), step)

    assert isinstance(processor, interface.LogitsProcessor) and not logits[0].any()
    assert torch.equal(logits[1:], WatermarkLogitsProcessor(500, "cpu")(torch.tensor([[11]]), torch.zeros(1, 500)))


def test_every_name_that_the_adapter_uses_is_in_vllms_source(calls, source):
    def names(file, owner, method=None):
        body = next(n for n in ast.parse(source.read(f"vllm/{file}.py")).body if getattr(n, "name", "") == owner).body
        if method is None:
            return {node.target.id for node in body if isinstance(node, ast.AnnAssign)}
        arguments = next(node for node in body if getattr(node, "name", "") == method).args
        return {argument.arg for argument in arguments.args + arguments.kwonlyargs}

    engine = names("entrypoints/llm", "LLM", "__init__") | names("engine/arg_utils", "EngineArgs")
    assert calls.LLM.call_args.kwargs.keys() <= engine
    assert calls.LLM.return_value.chat.call_args.kwargs.keys() <= names("entrypoints/llm", "LLM", "chat")
    assert calls.LLM.return_value.generate.call_args.kwargs.keys() <= names("entrypoints/llm", "LLM", "generate")
    assert calls.SamplingParams.call_args.kwargs.keys() <= names("sampling_params", "SamplingParams")
    assert {"prompt_token_ids", "outputs"} <= names("outputs", "RequestOutput", "__init__")
    assert {"text", "token_ids", "finish_reason"} <= names("outputs", "CompletionOutput")
    assert names("entrypoints/llm", "LLM", "get_tokenizer") == {"self"}
    assert b"class VLLMValidationError(VLLMClientError)" in source.read("vllm/exceptions.py")
    variables = [name for name in os.environ if name.startswith("VLLM_")]
    assert variables and all(f'"{name}"'.encode() in source.read("vllm/envs.py") for name in variables)


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_real_engine_answers_and_repeats_itself_for_a_seed():
    pytest.importorskip("vllm")
    config = GeneratorConfig(backend="vllm", model="HuggingFaceTB/SmolLM2-135M-Instruct")
    first, second, again = load_generator(config, gpu_share=0.3).generate(REQUESTS)
    assert first == again and "Paris" in first + second
