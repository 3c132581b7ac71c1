"""A projection of the paper's four-arm table onto GPUs. Nothing here is measured on one.

python -m benchmarks.projection     after `benchmarks.overhead` and `benchmarks.study`

Calls are those that `overhead` counted at the paper's row counts, and tokens per call those of `study`'s real model.
The third generator and the judge are endpoints, which work beside the cards.
"""

import json

from benchmarks.measuring import COUNTS

# Peak bfloat16 FLOP/s and bytes/s, and the shares of them that are assumed to be sustained.
MACHINES = {"one H100": (798e12, 3e12), "eight A800s": (8 * 312e12, 8 * 2e12)}
FLOPS_SHARE, BANDWIDTH_SHARE, BATCH = 0.5, 0.8, 128
# Parameters, and bytes of attention cache per token.
LLAMA, QWEN = (8.0e9, 131_072), (14.8e9, 196_608)
RERANKER, DETECTOR, PAIR_TOKENS = 303e6, 85e6, 160  # without embeddings
SYNTHESIZED, TRAINED = 3 * 30_000, 2 * 60_000  # one round for FT and two for RAD


def main() -> None:
    calls, real = (json.loads((COUNTS / f"{name}.json").read_text()) for name in ("overhead", "study"))
    read, written = (real["smol"][kind] / real["smol"]["computed"] for kind in ("prompt_tokens", "completion_tokens"))
    generations = calls["b"]["computed"]
    detections = sum(calls[arm]["computed"] for arm in ("first", "second", "third"))
    print(f"{generations:,} calls a generator, of {read:.0f} tokens in and {written:.0f} out")
    for machine, (flops, bandwidth) in MACHINES.items():
        flops, bandwidth = FLOPS_SHARE * flops, BANDWIDTH_SHARE * bandwidth
        per_call = [
            2 * size * read / flops
            + written * (max(2 * size / flops, 2 * size / BATCH / bandwidth) + (read + written / 2) * cache / bandwidth)
            for size, cache in (LLAMA, QWEN)
        ]
        seconds = {
            "generate in the loop": generations * sum(per_call),
            "rerank and detect": 2
            * PAIR_TOKENS
            * (calls["reranker"]["computed"] * RERANKER + detections * DETECTOR)
            / flops,
            "synthesize and train": SYNTHESIZED * per_call[0] + TRAINED * 6 * PAIR_TOKENS * DETECTOR / flops,
        }
        parts = ", ".join(f"{stage} {value / 60:.0f}" for stage, value in seconds.items())
        print(f"Projected for {machine}: {sum(seconds.values()) / 60:.0f} minutes ({parts})")


if __name__ == "__main__":
    main()
