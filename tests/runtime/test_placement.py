from collections import Counter

from hypothesis import given, settings
from hypothesis import strategies as st

from rayrag.runtime.hardware import Node
from rayrag.runtime.placement import Need, place

PAPER = [
    Need("llama", 22, is_vllm=True),
    Need("qwen", 36, is_vllm=True),
    Need("reranker", 2),
    Need("gpt", 1, is_remote=True),
]


def cards(*counts, gb=80):
    return [Node(f"node{number}", 32, 256, count, gb) for number, count in enumerate(counts)]


def layout(placement):
    assert not placement.lacks
    lanes = (lane for lane in placement.lanes if lane.node)
    return Counter((lane.gpus, *sorted(need.name for need in lane.needs), lane.takes_turns) for lane in lanes)


def test_large_cards_each_hold_every_model():
    assert layout(place(PAPER, cards(4, 4))) == {(1, "llama", "qwen", "reranker", False): 8}


def test_on_one_smaller_card_the_generators_take_turns():
    assert layout(place(PAPER, cards(1, gb=48))) == {(1, "llama", "qwen", "reranker", True): 1}


def test_a_model_too_large_for_one_card_is_split():
    assert layout(place(PAPER, cards(4, gb=24))) == {
        (2, "qwen", False): 1,
        (1, "llama", False): 1,
        (1, "reranker", False): 1,
    }


def test_what_fits_nowhere_is_named():
    assert [lack.split()[0] for lack in place(PAPER, cards(1, 1, gb=24)).lacks] == ["qwen"]
    assert "needs a GPU" in place(PAPER, cards(0)).lacks[0]


def test_losing_a_node_leaves_the_others_lanes_as_they_were():
    assert set(place(PAPER, cards(4, 4)[1:]).lanes) < set(place(PAPER, cards(4, 4)).lanes)


@settings(derandomize=True, deadline=None, max_examples=300)
@given(
    sizes=st.lists(
        st.tuples(st.floats(0.5, 100), st.none() | st.integers(1, 3), st.booleans()), min_size=1, max_size=6
    ),
    counts=st.lists(st.integers(1, 4), min_size=1, max_size=3),
)
def test_every_model_has_a_place_or_a_reason_and_no_card_is_overbooked(sizes, counts):
    needs = [Need(f"m{n}", memory, replicas, is_vllm=is_vllm) for n, (memory, replicas, is_vllm) in enumerate(sizes)]
    nodes = cards(*counts, gb=40)
    placement = place(needs, nodes)
    seats = Counter(need.name for lane in placement.lanes for need in lane.needs)
    for need in needs:
        assert (need.name in seats) != any(lack.startswith(need.name) for lack in placement.lacks)
        assert seats[need.name] <= (need.replicas or sum(counts))
    for node in nodes:
        assert sum(lane.gpus for lane in placement.lanes if lane.node == node.id) <= node.gpus
    for lane in placement.lanes:
        assert all(need.memory_gb <= lane.budget_gb(need) <= lane.memory_gb + 1e-6 for need in lane.needs)
        assert lane.takes_turns or sum(map(lane.budget_gb, lane.needs)) <= lane.memory_gb + 1e-6
