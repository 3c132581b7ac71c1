"""A run's filters in its last loop: at one false-positive rate, and what kind of LLM text they let through.

python -m benchmarks.misses RUN
"""

import sys
from pathlib import Path

import pandas as pd

from rayrag.metrics.detection import ranking_intervals, ranking_metrics
from rayrag.training.synthesis import is_near_copy


def main(run: Path) -> None:
    human = pd.read_parquet(run / "index/passages").set_index("id").text
    written = pd.read_parquet(run / "generated").drop_duplicates("passage_id").set_index("passage_id").text
    candidates = pd.read_parquet(run / "candidates").sort_values("rank")
    originals = candidates.query("loop == 1 and arm == 'none'").groupby("question_id").passage_id.agg(list)
    for arm, rows in candidates.query("loop == loop.max() and arm != 'oracle'").groupby("arm"):
        top = rows[rows.kept].groupby("question_id").head(20).query("is_llm")
        copies = sum(
            any(is_near_copy(written[row.passage_id], text) for text in human[originals[row.question_id]])
            for row in top.itertuples()
        )
        print(f"{arm}: {copies} of the {len(top)} LLM passages in the top 20 are near-copies of human candidates")
        if arm != "none":
            unseen = rows[rows.llm_score.notna() & (rows.is_llm | ~rows.used_in_training.astype(bool))]
            intervals = ranking_intervals(unseen.is_llm, unseen.llm_score, unseen.question_id)
            for name, value in ranking_metrics(unseen.is_llm, unseen.llm_score).items():
                print(f"  {name}: {value:.3f} [{intervals[name][0]:.3f}, {intervals[name][1]:.3f}]")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
