import numpy as np
import pytest

from rayrag.metrics.answers import answer_spans, has_answer, matched_answers
from rayrag.metrics.detection import ranking_intervals, ranking_metrics
from rayrag.metrics.intervals import Ratio, bootstrap_ratio, paired_difference


@pytest.mark.parametrize(
    ("passage", "answer", "found"),
    [
        ("in NEW  York, then", "new york", True),
        ("a cartoon", "art", False),
        ("Beyonc\u00e9", "Beyonce\u0301", True),
        ("the US army", "U.S.", False),
        ("anything", " ", False),
    ],
)
def test_a_passage_holds_an_answer_by_whole_tokens(passage, answer, found):
    assert has_answer(passage, [answer]) is found


def test_em_is_a_substring_test_without_articles_and_punctuation():
    assert matched_answers("It was the U.S. cartoon", ["US", "The Art", "film", "A"]) == ["US", "The Art"]


def test_the_interval_of_a_share_is_close_to_the_normal_one():
    value, low, high, n = bootstrap_ratio([1] * 120 + [0] * 280 + [0], [1] * 400 + [0])
    margin = 1.96 * np.sqrt(0.3 * 0.7 / 400)
    assert (value, n) == (0.3, 400)
    assert (low, high) == pytest.approx((0.3 - margin, 0.3 + margin), abs=0.006)


def test_tpr_is_taken_without_interpolation():
    metrics = ranking_metrics([0] * 100 + [1] * 4, [*range(100), 97.5, 98.5, 100, 101])
    assert metrics == {"auroc": pytest.approx(1 - 3 / 400), "tpr_at_1_fpr": 0.75, "tpr_at_5_fpr": 1}


def test_the_resampled_auroc_centres_on_scikit_learns_and_whole_units_widen_its_interval():
    is_llm = np.arange(400) % 2 == 0
    scores = np.round(np.random.default_rng(0).normal(is_llm, 1), 1)
    low, high = ranking_intervals(is_llm, scores, range(400))["auroc"]
    assert (low + high) / 2 == pytest.approx(ranking_metrics(is_llm, scores)["auroc"], abs=0.005)
    repeated = ranking_intervals(*(np.repeat(column, 9) for column in (is_llm, scores, range(400))))["auroc"]
    assert repeated == pytest.approx([low, high])


@pytest.mark.parametrize("changed", [3, 8])
def test_a_paired_difference_has_the_p_of_the_exact_sign_test(changed):
    one, other = (Ratio(np.array([side] * changed + [1] * 20), np.ones(changed + 20)) for side in (1, 0))
    difference = paired_difference(one, other)
    assert difference.low <= difference.value == pytest.approx(changed / (changed + 20))
    assert difference.p == pytest.approx(2 / 2**changed, abs=0.02) and difference.is_significant == (changed == 8)


def test_answers_are_located_where_they_are_matched():
    text = "The Caf\xe9 de Flore, not cafeteria; CAFE\u0301!"
    found = [text[start:end] for start, end in answer_spans(text, ["caf\xe9", "Caf\xe9 de Flore", "", "flo"])]
    assert found == ["Caf\xe9 de Flore", "CAFE\u0301"]
