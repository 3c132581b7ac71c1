from collections import Counter

import pytest
import torch
import transformers
from transformers import AutoModelForCausalLM, AutoTokenizer

from rayrag.config.schema import GeneratorConfig
from rayrag.errors import UserError
from rayrag.generation import cpu_decoding
from rayrag.generation.generators import load_generator
from rayrag.generation.protocol import Request
from rayrag.generation.sampling import SeededSampler


@pytest.fixture(scope="module")
def generator(tiny_models):
    return load_generator(GeneratorConfig(model=tiny_models.generator, dtype="float32"))


def test_a_reply_depends_on_its_seed_and_not_on_its_batch(generator):
    requests = [Request("word " * (1 + seed // 2), seed, 8 + seed % 3, 0.7) for seed in range(6)]
    together = generator.generate(requests)
    assert together == [generator.generate([request])[0] for request in requests]
    assert len(set(together)) == 6


def test_temperature_0_gives_transformers_greedy_text(generator, tiny_models):
    tokenizer = AutoTokenizer.from_pretrained(tiny_models.generator)
    inputs = tokenizer.apply_chat_template([{"role": "user", "content": "Hello"}], return_tensors="pt")
    output = AutoModelForCausalLM.from_pretrained(tiny_models.generator).generate(**inputs, max_new_tokens=12)
    expected = tokenizer.decode(output[0, inputs["input_ids"].shape[1] :], skip_special_tokens=True)
    assert generator.generate([Request("Hello", 1, 12, 0.0)]) == [expected]


@pytest.mark.parametrize(
    ("family", "own"), [("qwen2", {"num_key_value_heads": 2}), ("gpt2", {}), ("opt", {"init_std": 0.3})]
)
@pytest.mark.parametrize("opening", ["", "<s>" + "One opening for all. " * 6])
def test_decoding_on_a_cpu_gives_what_generate_does_also_as_rows_end(
    tiny_models, tmp_path, monkeypatch, family, own, opening
):
    size = {
        "vocab_size": 2000,
        "hidden_size": 64,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "intermediate_size": 64,
    }
    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_config(
        transformers.AutoConfig.for_model(family, **size, **own, initializer_range=0.3)
    )
    model.generation_config.eos_token_id = list(range(2, 150))
    model.save_pretrained(tmp_path)
    config = GeneratorConfig(model=str(tmp_path), dtype="float32", presence_penalty=0.5)
    AutoTokenizer.from_pretrained(tiny_models.generator).save_pretrained(tmp_path)
    requests = [
        Request(opening + "some words " * (1 + n), n, 24, 0.7, continues=n == 3 and not opening) for n in range(12)
    ]

    ours = load_generator(config).generate(requests)
    monkeypatch.setattr(cpu_decoding, "prepare", lambda model: False)

    assert ours == load_generator(config).generate(requests)
    assert min(map(len, ours)) < max(map(len, ours)) / 2


def test_a_prompt_past_the_models_window_is_refused(generator):
    with pytest.raises(UserError, match="takes 2048 tokens"):
        generator.generate([Request("word " * 3000, 0, 8, 0.7)])


@pytest.mark.parametrize(
    ("temperature", "top_p", "penalty", "weights"),
    [(1, 1, 0, [5, 3, 2]), (0.5, 1, 0, [25, 9, 4]), (1, 0.7, 0, [5, 3, 0]), (1, 1, 0.6931, [5, 1.5, 2])],
)
def test_tokens_are_drawn_with_the_right_probabilities(temperature, top_p, penalty, weights):
    rows = 6000
    config = GeneratorConfig(top_p=top_p, presence_penalty=penalty)
    sampler = SeededSampler([Request("", seed, 1, temperature) for seed in range(rows)], config)
    drawn = sampler.draw(list(range(rows)), torch.tensor([[0, 1, 1]] * rows), torch.tensor([[5.0, 3, 2]] * rows).log())
    counts = Counter(drawn.tolist())
    assert [counts[token] / rows for token in range(3)] == pytest.approx([w / sum(weights) for w in weights], abs=0.02)
