import numpy as np
import pytest
import torch
from transformers import AutoModel, AutoTokenizer

from rayrag.config.schema import RetrieverConfig
from rayrag.corpus.records import Passage
from rayrag.errors import UserError
from rayrag.models.checkpoint import model_folder
from rayrag.retrieval.dense import Dense
from rayrag.retrieval.encoders import load_encoder, pin_encoder
from rayrag.retrieval.exact_search import ExactSearch
from rayrag.retrieval.faiss_search import FlatSearch
from tests import stand_ins
from tests.harness import logged_inputs

TEXTS = ["Luanda is the capital of Angola.", "Cats purr"]
ON_GPU = pytest.param(
    lambda vectors: ExactSearch(vectors, "cuda:0"),
    marks=[pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")],
)


@pytest.mark.parametrize("search", [ExactSearch, FlatSearch, ON_GPU])
@pytest.mark.parametrize("sizes", [[3], [9000, 70, 4200]])
def test_the_top_k_is_that_of_float64_arithmetic(search, sizes):
    draw = np.random.default_rng(0)
    shards = {2 * n: (draw.normal(3, 1, (size, 24))).astype(np.float16) for n, size in enumerate(sizes)}
    queries = draw.normal(0, 1, (7, 24)).astype(np.float16)

    found, rank = search(shards).top(queries, 20).ranked()

    places = np.concatenate([n << 32 | np.arange(len(rows)) for n, rows in shards.items()])
    scores = (queries.astype(float) @ np.concatenate(list(shards.values())).astype(float).T).astype(np.float32)
    order = np.argsort(-scores, kind="stable")[:, :20]
    assert found.place[rank < 20].tolist() == places[order].ravel().tolist()
    assert found.score[rank < 20].tolist() == np.take_along_axis(scores, order, 1).ravel().tolist()


def test_base_plus_delta_ranks_as_a_rebuild_and_the_base_is_searched_once(wiki_passages, tmp_path):
    passages = [*wiki_passages[:300], *(p._replace(id=f"0{p.id}") for p in wiki_passages[:300:2])]
    queries = [passage.text[:60] for passage in passages[:40:4]]
    part = Dense([], stand_ins.Encoder(), {}).delta
    retriever = Dense([part(passages[:300])], stand_ins.Encoder(log=tmp_path / "log"), {})
    retriever.search(queries, 5)

    grown = retriever.search(queries, 5, [part(passages[300:]), part([])])

    rebuilt = Dense([part(passages)], stand_ins.Encoder(), {}).search(queries, 5)
    assert grown.drop_columns("is_llm") == rebuilt.drop_columns("is_llm")
    assert any(grown["is_llm"].to_pylist())
    assert len(logged_inputs(tmp_path / "log")) == len(queries)


def mean_pooled(folder, texts):
    inputs = AutoTokenizer.from_pretrained(folder)(texts, padding=True, return_tensors="pt")
    with torch.no_grad():
        states, mask = AutoModel.from_pretrained(folder)(**inputs).last_hidden_state, inputs.attention_mask[..., None]
    return ((states * mask).sum(1) / mask.sum(1)).numpy()


def test_contriever_is_a_masked_mean_without_normalisation(tiny_models, tmp_path):
    for kind in (AutoModel, AutoTokenizer):
        kind.from_pretrained(tiny_models.encoder).save_pretrained(tmp_path / "contriever-msmarco")
    config = RetrieverConfig(model=str(tmp_path / "contriever-msmarco"), dtype="float32")
    vectors = load_encoder(pin_encoder(config).config).embed(TEXTS, True)
    assert vectors == pytest.approx(mean_pooled(config.model, TEXTS), abs=1e-4)


@pytest.mark.parametrize(("are_queries", "prefix"), [(True, "query: "), (False, "passage: ")])
def test_e5_gets_its_prefixes_and_unit_length(are_queries, prefix):
    config = pin_encoder(RetrieverConfig(model="intfloat/e5-small-v2", dtype="float32")).config
    vectors = load_encoder(config).embed(TEXTS, are_queries)
    expected = mean_pooled(model_folder(config.model, config.revision), [prefix + text for text in TEXTS])
    assert vectors == pytest.approx(expected / np.linalg.norm(expected, axis=1, keepdims=True), abs=1e-4)


def test_the_pooling_of_a_bare_encoder_is_not_guessed(tiny_models):
    with pytest.raises(UserError, match=r"retriever\.pooling"):
        pin_encoder(RetrieverConfig(model=tiny_models.encoder))


def test_a_passage_is_embedded_as_its_title_and_text(tmp_path):
    Dense([], stand_ins.Encoder(log=tmp_path / "log"), {}).delta([Passage("1", "text", "Title"), Passage("2", "bare")])
    assert logged_inputs(tmp_path / "log") == ['["Encoder", ["Title text", false]]', '["Encoder", ["bare", false]]']


def test_a_models_own_passage_prompt_is_used(tmp_path):
    from sentence_transformers import SentenceTransformer

    folder = model_folder("sentence-transformers/all-MiniLM-L6-v2", None, with_modules=True)
    model = SentenceTransformer(str(folder), prompts={"passage": "A passage: "})
    model.save(str(tmp_path), create_model_card=False)
    vectors = load_encoder(pin_encoder(RetrieverConfig(model=str(tmp_path), dtype="float32")).config).embed(
        TEXTS, False
    )
    assert vectors == pytest.approx(model.encode([f"A passage: {text}" for text in TEXTS]), abs=1e-4)
