from collections import Counter

import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from rayrag.config.schema import GeneratorConfig
from rayrag.errors import UserError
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


def test_a_prompt_past_the_models_window_is_refused(generator):
    with pytest.raises(UserError, match="takes 2048 tokens"):
        generator.generate([Request("word " * 3000, 0, 8, 0.7)])


@pytest.mark.parametrize(
    ("temperature", "top_p", "penalty", "weights"),
    [(1, 1, 0, [5, 3, 2]), (0.5, 1, 0, [25, 9, 4]), (1, 0.7, 0, [5, 3, 0]), (1, 1, 0.6931, [5, 1.5, 2])],
)
def test_tokens_are_drawn_with_the_right_probabilities(temperature, top_p, penalty, weights):
    rows = 6000
    sampler = SeededSampler([Request("", seed, 1, temperature) for seed in range(rows)], 1, top_p, penalty)
    drawn = sampler(torch.tensor([[0, 1, 1]] * rows), torch.tensor([[5.0, 3, 2]] * rows).log()).argmax(dim=1)
    counts = Counter(drawn.tolist())
    assert [counts[token] / rows for token in range(3)] == pytest.approx([w / sum(weights) for w in weights], abs=0.02)
