import math
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rayrag.config.schema import IndexConfig, RetrieverConfig
from rayrag.corpus.records import Passage
from rayrag.retrieval.analyzer import Analyzer
from rayrag.retrieval.bm25 import BM25
from rayrag.retrieval.index import Index
from rayrag.storage.location import Location

ANALYZER = Analyzer(IndexConfig())
WORDS = ["cat", "cats", "dog's", "the", "run", "running", "U.S.", "3.14", "well-known", "東京", "!", "x"]
texts = st.lists(st.tuples(st.sampled_from(WORDS), st.sampled_from([1, 1, 2, 45])), max_size=6).map(
    lambda runs: " ".join(word for word, times in runs for _ in range(times))
)


def segmented(parts, config):
    empty = BM25([], ANALYZER, config)
    return [empty.delta(part) for part in parts]


def stored_length(length):
    spare_bits = max(0, (length - 24).bit_length() - 4) if length >= 24 else 0
    return length if length < 24 else 24 + ((length - 24) >> spare_bits << spare_bits)


def brute_force(passages, query, k, config):
    bags = {passage.id: Counter(ANALYZER.terms(passage.contents)) for passage in passages}
    bags = {name: bag for name, bag in bags.items() if bag}
    scores = Counter()
    for term, repeats in Counter(ANALYZER.terms(query)).items():
        holders = [name for name, bag in bags.items() if term in bag]
        idf = math.log(1 + (len(bags) - len(holders) + 0.5) / (len(holders) + 0.5))
        for name in holders:
            relative = stored_length(bags[name].total()) / (sum(bag.total() for bag in bags.values()) / len(bags))
            count = bags[name][term]
            scores[name] += repeats * idf * (count / (count + config.k1 * (1 - config.b + config.b * relative)))
    return sorted(scores.items(), key=lambda item: (-round(item[1], 10), item[0]))[:k]


@settings(derandomize=True, deadline=None, max_examples=200)
@given(
    corpus=st.lists(st.tuples(texts, st.integers(0, 3)), max_size=25),
    query=texts,
    k=st.integers(1, 12),
    config=st.sampled_from([RetrieverConfig(), RetrieverConfig(2.0, 0.75), RetrieverConfig(0.0, 0.0)]),
)
def test_base_plus_deltas_ranks_as_a_rebuild_and_as_brute_force(corpus, query, k, config):
    passages = [Passage(str(number * 7 % 31), text) for number, (text, _) in enumerate(corpus)]
    parts = segmented([[p for p, (_, at) in zip(passages, corpus, strict=True) if at == n] for n in range(4)], config)

    [grown] = BM25(parts[:2], ANALYZER, config).search([query], k, parts[2:])
    [rebuilt] = BM25(segmented([passages], config), ANALYZER, config).search([query], k)

    assert grown == rebuilt
    expected = brute_force(passages, query, k, config)
    assert [hit.passage.id for hit in grown] == [name for name, _ in expected]
    assert [hit.score for hit in grown] == pytest.approx([score for _, score in expected])


def test_a_stored_index_of_several_shards_ranks_as_brute_force(wiki_index, wiki_passages):
    added = [Passage("llm-1", "The capital of Angola is Luanda, the capital.", is_llm=True)]
    retriever = Index(Location.of(wiki_index)).bm25(RetrieverConfig())

    [hits] = retriever.search(["What is Angola's capital?"], 30, [retriever.delta(added)])

    expected = brute_force(wiki_passages + added, "What is Angola's capital?", 30, RetrieverConfig())
    assert [hit.passage.id for hit in hits] == [name for name, _ in expected]
    assert {hit.passage for hit in hits} <= {*wiki_passages, *added}


@pytest.mark.parametrize(
    ("text", "terms"),
    [
        ("The dog's running", ["dog", "run"]),
        ("U.S. well-known 3.14, 1,000", ["u.", "well", "known", "3.14", "1,000"]),
        ("technology biology possibly us", ["technolog", "biologi", "possibl", "us"]),
        ("東京 can't", ["東", "京", "can't"]),
    ],
)
def test_terms_are_lucenes(text, terms):
    assert ANALYZER.terms(text) == terms


def test_stemming_and_the_stop_list_can_be_turned_off():
    plain = Analyzer(IndexConfig(stemming=False, stopwords=False))
    assert plain.terms("The dog's running") == ["the", "dog's", "running"]
