import subprocess
import sys

import pytest
from hypothesis import given, settings, strategies

from rayrag import Filter, RayragError, load_detector
from rayrag.config.schema import CalibrationConfig, FilterConfig
from rayrag.detection.calibration import Sample, calibrate
from rayrag.detection.policy import Decision, Policy
from rayrag.detection.sifting import next_to_score, sift
from tests.harness import STAND_INS, logged_calls
from tests.mock_server import mock_server
from tests.stand_ins import Detector

WORDS = f"{STAND_INS}:WordDetector"
RANKING = ["we delve 0", "plain 1", "we delve 2", "plain 3", "plain 4", "we delve 5"]


@settings(derandomize=True, max_examples=200)
@given(
    strategies.lists(strategies.booleans(), max_size=9),
    strategies.none() | strategies.integers(1, 9),
    strategies.integers(0, 9),
)
def test_scoring_lazily_keeps_what_scoring_all_would_and_scores_no_more_than_needed(flags, top_n, min_kept):
    truth, config = [Decision(0, "llm" if flag else "human") for flag in flags], FilterConfig(min_kept=min_kept)
    decisions = [None] * len(flags)
    while wanted := next_to_score(decisions, top_n, config):
        for at in wanted:
            decisions[at] = truth[at]
    sifted = sift(decisions, top_n, config)

    passing = [at for at, flag in enumerate(flags) if not flag][:top_n]
    flagged = [at for at, flag in enumerate(flags) if flag]
    assert sifted.kept == sorted(passing + flagged[: max(0, min(min_kept, top_n or 9) - len(passing))])
    needed = passing[-1] + 1 if len(passing) == top_n else len(flags)
    assert sorted(sifted.kept + sifted.dropped) == [at for at, d in enumerate(decisions) if d] == list(range(needed))


def test_the_filter_drops_or_tags_and_says_when_the_list_is_short(tmp_path):
    detector = load_detector(WORDS, options={"log": str(tmp_path / "log")})
    result = Filter(detector, top_n=2)("q", RANKING)
    assert (result.documents, [j.position for j in result.dropped], result.notice) == (
        ["plain 1", "plain 3"],
        [0, 2],
        None,
    )
    assert Filter(detector, top_n=5)("q", RANKING).notice == "only 3 of 6 documents passed the filter"
    assert "min_kept" in Filter(detector, min_kept=1)("q", RANKING[:1]).notice
    tagged = Filter(detector, top_n=2, action="tag")("q", RANKING)
    assert [judged.decision.verdict for judged in tagged.kept] == ["llm", "human"]
    assert [text for call in logged_calls(tmp_path / "log") for text in call["inputs"]] == RANKING


def test_a_verdict_in_the_metadata_is_honoured_and_another_kind_of_verdict_is_not():
    documents = [
        {"text": "we delve", "metadata": {"llm_verdict": " Human"}},
        {"text": "plain", "verdict": "llm"},
        {"text": "we delve", "metadata": {"verdict": "abstain"}},
    ]
    assert Filter(WORDS)("q", documents).documents == documents[:1]
    assert Filter(WORDS, trust_metadata=False)("q", documents).documents == documents[1:2]


def test_odd_texts_get_a_stated_outcome_and_spans_point_into_the_given_text():
    long = "\n  " + "plain " * 600 + "delve " * 300
    empty, huge, cut, partly = load_detector(WORDS).detect([" \n", "a " * 600_000, "half an emoji \ud83d", long])
    assert [(d.verdict, d.reason) for d in (empty, huge)] == [
        ("abstain", "empty"),
        ("abstain", "over 1,000,000 characters"),
    ]
    assert cut.verdict == "human" and [long[start:end] for start, end in partly.spans] == [" ".join(["delve"] * 300)]


def test_a_detector_calibrated_on_english_abstains_on_other_languages(wiki_passages):
    german = "Der alte Hafen liegt am Rand der Stadt, wo früher die großen Schiffe aus aller Welt vor Anker gingen. "
    english = [passage.text for passage in wiki_passages[::10]]

    def reasons(known, texts):
        policy, _ = calibrate(Policy(), Detector(), list(map(Sample, known)), 0.05, CalibrationConfig())
        return [decision.reason for decision in policy.decide(Detector(), texts, [""] * len(texts))]

    disguised = english[1].translate(str.maketrans("aeo", "\u0430\u0435\u043e"))
    foreign, *others = (reason == "not English" for reason in reasons(english, [german, disguised, *english]))
    assert foreign and not others[0] and sum(others) < 0.02 * len(others)
    dutch = "De haven is oud en het was een plek waar we vaak kwamen om naar de schepen of de vissers te kijken."
    russian = " ".join(["\u0441\u0442\u0430\u0440\u044b\u0439 \u043f\u043e\u0440\u0442"] * 10)
    terse = "Key benefits: " + "improved scalability, reduced latency, " * 4
    assert [reason == "not English" for reason in reasons(english, [dutch, russian, terse])] == [True, True, False]
    assert reasons([f"{german}{n}" for n in range(50)], [german]) != ["not English"]


def test_a_failure_or_a_mistake_is_an_error():
    with pytest.raises(RayragError, match="not a finite number"):
        Filter(load_detector(WORDS, options={"score": "nan"}))("q", ["plain"])
    with pytest.raises(RayragError, match="takes the question"):
        load_detector(WORDS, use_question=True).detect(["plain"])
    with pytest.raises(TypeError):
        load_detector(WORDS).detect("one text")


def test_the_api_starts_no_ray_and_loads_torch_only_with_a_model():
    script = f"import sys, rayrag; rayrag.Filter({WORDS!r})('q', ['a']); print({{'ray', 'torch'}} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "set()\n"


def test_a_server_on_this_machine_is_not_reached_through_a_proxy(monkeypatch):
    reply = 200, {"detector_version": "v", "results": []}, {}
    with mock_server(lambda _: reply) as (proxy, carried), mock_server(lambda _: reply) as (server, answered):
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("http_proxy", proxy)
        assert load_detector(server).version == "v"
    assert (len(carried), len(answered)) == (0, 1)
