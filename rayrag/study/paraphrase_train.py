"""`rayrag paraphrase train`: the HLPC paper's proposal, to count human paraphrases among the negatives."""

import logging
import time
from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from rayrag.config.schema import Config, DetectorConfig
from rayrag.detection.detectors import pin_detector
from rayrag.detection.folder import DETECTOR
from rayrag.hashing import fingerprint
from rayrag.paraphrase.dataset import read_dataset
from rayrag.paraphrase.figures import paired_differences
from rayrag.paraphrase.negatives import held_out_and_training, training_pairs
from rayrag.paraphrase.pairings import paired_texts, with_verdicts
from rayrag.storage.location import Location
from rayrag.storage.manifest import begin, claim, is_finished, write_manifest
from rayrag.study.preflight import Study
from rayrag.study.running import running
from rayrag.training.base import pin_base, training_identity
from rayrag.training.examples import TRAIN, Example
from rayrag.training.recipe import Recipe

log = logging.getLogger(__name__)

TRAINING = "paraphrase training"


def train(sources: Sequence[str], config: Config, out: Location) -> None:
    """For each paraphraser, with and without the watermark: two detectors that differ only in their negatives."""
    started = time.monotonic()
    Study(config).check_reuse()
    dataset = read_dataset(sources, config.where)
    # The texts come matched in form, and are too short for the guarded recipe's cuts or for a calibration.
    training = replace(config.training, recipe="plain", target_fpr=None, use_question=False)
    base, recipe = pin_base(training), Recipe(training, config.seed)
    held_out, trained_on = held_out_and_training(dataset.lineages, config.seed)
    identity = training_identity(training, base, config) | {"the texts": fingerprint(dataset.lineages)}
    with claim(out, TRAINING):
        if is_finished(out, TRAINING, identity):
            return
        begin(out, TRAINING, identity, "detectors")
        differences = []
        with running(config, {DETECTOR: base}, out) as pool:
            from rayrag.training.detector import Trainer

            for (watermarked, paraphraser), lineages in trained_on.items():
                test, scores = paired_texts(held_out[watermarked, paraphraser], match_lengths=True), []
                for negatives in ("hdoc", "hdoc-hpp"):
                    name = f"{'watermarked' if watermarked else 'plain'}-{paraphraser}-{negatives}"
                    folder, mine = out / f"detectors/{name}", identity | {"negatives": name}
                    if not is_finished(folder, DETECTOR, mine):
                        log.info("train: %s", name)
                        pairs = training_pairs(lineages, negatives != "hdoc", config.seed)
                        splits = recipe.splits([Example(text, label, TRAIN) for text, label in pairs])
                        origin = {"data": f"paraphrases by {paraphraser}, against {negatives}"}
                        trainer = Trainer(DETECTOR, recipe, base, pool, config, folder)
                        trainer.train(splits, mine, origin, [lineage.hdoc.text for lineage in lineages])
                    pinned = pin_detector(DETECTOR, DetectorConfig(model=str(folder)))
                    scores.append(with_verdicts(test, pinned.policy, pool.detector(DETECTOR, pinned.model), False))
                differences.append(paired_differences(*scores))
        (out / "metrics.csv").write_csv(pd.concat(differences))
        seconds = {"train": round(time.monotonic() - started, 1)}
        write_manifest(out, TRAINING, identity, finished=True, rows={"detectors": 2 * len(trained_on)}, seconds=seconds)
