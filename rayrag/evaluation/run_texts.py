"""A finished run as labelled texts: all that it generated, and every human passage that it retrieved."""

from collections.abc import Sequence

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import yaml

from rayrag.corpus.labelled import Labelled
from rayrag.corpus.records import QUESTION
from rayrag.errors import UserError
from rayrag.retrieval.index import Index, passages_file
from rayrag.storage.location import Location
from rayrag.storage.manifest import MANIFEST


def read_run(run: Location) -> list[Labelled]:
    """Each passage once, with the question that it was written for or first retrieved for."""
    if not (run / "loops").files():
        raise UserError(f"{run} has no finished loop")
    questions = (run / "questions.parquet").read_table([*QUESTION, "question"]).to_pandas()
    generated = _distinct(run, "generated").merge(questions, on=QUESTION)
    retrieved = _distinct(run, "candidates", [*QUESTION, "passage_id", "is_llm"])
    retrieved = retrieved.query("not is_llm").merge(questions, on=QUESTION)
    texts = human_texts(run, retrieved.passage_id.tolist())
    if len(texts) < len(retrieved):
        raise UserError(f"{run} keeps only the ids of human passages, and no rayrag index of theirs is at hand")
    human = [
        Labelled(
            r.passage_id, texts[r.passage_id], False, r.question, f"{r.dataset} {r.question_id}", {"dataset": r.dataset}
        )
        for r in retrieved.itertuples()
    ]
    rounds = generated.reindex(columns=["paraphrase_rounds"]).fillna(0).astype(int)
    rounds = rounds.loc[:, rounds.any()]
    facts = generated[["dataset", "loop", "generator", "mode"]].join(rounds).astype(str).to_dict("records")
    return human + [
        Labelled(r.passage_id, r.text, True, r.question, f"{r.dataset} {r.question_id}", mine)
        for r, mine in zip(generated.itertuples(), facts, strict=True)
    ]


def _distinct(run: Location, table: str, columns: list[str] | None = None) -> pd.DataFrame:
    parts = (file.read_table(columns).to_pandas() for file in (run / table).files())
    return pd.concat(part.drop_duplicates("passage_id") for part in parts).drop_duplicates("passage_id")


def index_of(run: Location) -> Index | None:
    corpus = yaml.safe_load((run / "config.yaml").read_bytes())["corpus"]
    folders = [run / "index", *(Location.of(source) for source in corpus if source.startswith(("/", "s3://")))]
    return next((Index(folder) for folder in folders if (folder / MANIFEST).is_file()), None)


def human_texts(run: Location, ids: Sequence[str]) -> dict[str, str]:
    """Those that the run's index holds, if it is at hand."""
    texts: dict[str, str] = {}
    if index := index_of(run):
        sought = pa.array(ids, pa.large_string())
        for shard in range(len(index.sizes)):
            held = passages_file(index.folder, shard).read_table(["id"])["id"]
            if len(wanted := pc.is_in(held, sought).to_numpy().nonzero()[0]):
                found = index.stores([shard])[shard].fetch(wanted, ["id", "text"])
                texts.update(zip(*found.to_pydict().values(), strict=True))
    return texts
