import math
import random

import pytest
import torch

from rayrag.detection.losses import positive_unlabelled
from rayrag.detection.mpu import drop_sentences, prior


def test_the_prior_has_its_known_values():
    assert [round(prior(tokens), 4) for tokens in (2, 3, 10, 55, 512)] == [0.2, 0.3067, 0.3671, 0.3939, 0.3993]


def sigmoid(x):
    return 1 / (1 + math.exp(-x))


@pytest.mark.parametrize("short_tokens", [10, 90])
def test_the_loss_follows_its_formula_whole_and_shared_between_workers(short_tokens):
    """Without a short LLM text, the second risk is negative and counts as 0."""
    log_odds, is_llm, tokens = (
        [-1.0, 0.5, 2.0, -0.3, 1.0],
        [False, False, True, False, True],
        [55, 200, 80, 20, short_tokens],
    )
    human = [sigmoid(-x) for x in log_odds]
    first = sum(prior(tokens[at]) * sigmoid(-human[at]) for at in (0, 1)) / 2
    second = sigmoid(human[4]) * (short_tokens < 55) - sum(prior(tokens[at]) * sigmoid(human[at]) for at in (0, 1)) / 2

    def loss(mine):
        return positive_unlabelled(torch.tensor(log_odds[mine]), is_llm, tokens, mine, lambda _: second).item()

    whole = positive_unlabelled(torch.tensor(log_odds), is_llm, tokens, slice(None), lambda value: value).item()
    assert [whole, loss(slice(0, None, 2)) + loss(slice(1, None, 2))] == pytest.approx(
        [0.4 * (first + max(0, second))] * 2
    )


def test_a_quarter_of_the_sentences_go_but_never_all():
    stream = random.Random(0)
    assert 2900 < drop_sentences("One more .\n" * 4000, stream).count("One more.") < 3100
    assert {drop_sentences("Only one.", stream) for _ in range(30)} == {"Only one."}
