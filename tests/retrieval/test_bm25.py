import math
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rayrag.config.loading import load_config
from rayrag.config.schema import IndexConfig, RetrieverConfig
from rayrag.corpus.questions import read_questions
from rayrag.corpus.records import PASSAGES, Passage, passages_of, table_of
from rayrag.retrieval.analyzer import Analyzer
from rayrag.retrieval.bm25 import BM25
from rayrag.retrieval.index import Index
from rayrag.retrieval.postings import Postings
from rayrag.retrieval.protocols import first_k
from rayrag.retrieval.retrievers import RetrieverSpec
from rayrag.storage.location import Location

ANALYZER = Analyzer(IndexConfig())
WORDS = [
    "cat",
    "cats",
    "dog's",
    "the",
    "run",
    "running",
    "U.S.",
    "3.14",
    "well-known",
    "東京",
    "!",
    "x",
    "X,",
    "a\xa0x",
]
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
    config=st.sampled_from([RetrieverConfig(), RetrieverConfig(k1=2.0, b=0.75), RetrieverConfig(k1=0.0, b=0.0)]),
)
def test_base_plus_deltas_ranks_as_a_rebuild_and_as_brute_force(corpus, query, k, config):
    passages = [Passage(str(number * 7 % 31), text) for number, (text, _) in enumerate(corpus)]
    parts = segmented([[p for p, (_, at) in zip(passages, corpus, strict=True) if at == n] for n in range(4)], config)

    grown = BM25(parts[:2], ANALYZER, config).search([query], k, parts[2:], ["id"]).select(["id", "score"])
    rebuilt = BM25(segmented([passages], config), ANALYZER, config).search([query], k).select(["id", "score"])

    assert grown == rebuilt
    assert_ranked_as(grown, brute_force(passages, query, k, config))


def assert_ranked_as(hits, expected):
    assert hits["id"].to_pylist() == [name for name, _ in expected]
    assert hits["score"].to_pylist() == pytest.approx([score for _, score in expected], abs=1e-4)


def stored(wiki_index, threads=1):
    spec = RetrieverSpec(RetrieverConfig(), IndexConfig(), Index(Location.of(wiki_index)))
    return spec.open(spec.local_parts(threads))


def test_a_stored_index_of_several_shards_ranks_as_brute_force(wiki_index, wiki_passages):
    added = [Passage("llm-1", "The capital of Angola is Luanda, the capital.", is_llm=True)]
    retriever = stored(wiki_index, threads=2)

    hits = retriever.search(["What is Angola's capital?"], 30, [retriever.delta(added)])

    assert_ranked_as(hits, brute_force(wiki_passages + added, "What is Angola's capital?", 30, RetrieverConfig()))
    assert set(passages_of(hits)) <= {*wiki_passages, *added}


@pytest.mark.parametrize("k", [1, 10])
def test_pruning_from_the_last_loops_hits_changes_nothing_when_a_delta_moves_the_statistics(wiki_index, k):
    queries = [question.text for question in read_questions(load_config("demo").questions["wiki"])]
    # Long passages with a common word of each question lower that word's weight, and raise the mean length.
    added = [Passage(f"llm-{n}", f"{' '.join(queries[n % 9 :: 9])} {'filler ' * 900}") for n in range(400)]
    retriever = stored(wiki_index)
    retriever.search(queries, k)
    deltas = [retriever.delta(added)]

    pruned = retriever.search(queries, k, deltas, ["id"])

    unpruned = stored(wiki_index).search(queries, 10_000, deltas, ["id"])
    assert pruned == first_k(unpruned, k)


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.lists(st.text("aB1 .,;:'_-\n\xe9\u2019\u6771\u0301s", max_size=14), max_size=5))
def test_cutting_words_in_compiled_code_gives_the_analysers_terms(texts):
    postings = Postings.build(table_of([Passage("", text) for text in texts], PASSAGES), ANALYZER)
    found = [Counter() for _ in texts]
    for term, start, end in zip(postings.terms, postings.offsets, postings.offsets[1:], strict=False):
        for row, pair in zip(postings.rows[start:end], postings.pair_numbers[start:end], strict=True):
            found[row][int(term)] = postings.pairs[pair, 0]
    assert found == [Counter(ANALYZER.term_ids(f"{text} ")) for text in texts]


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
