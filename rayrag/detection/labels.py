"""Which output of a classifier means "LLM-written". It is known or stated, never guessed."""

import re

from rayrag.errors import UserError
from rayrag.models.checkpoint import Checkpoint

_PUBLISHED = {
    "hello-simpleai/chatgpt-detector-roberta": 1,
    "hello-simpleai/chatgpt-qa-detector-roberta": 1,
    "openai-community/roberta-base-openai-detector": 0,
    "openai-community/roberta-large-openai-detector": 0,
    "trustsafeai/radar-vicuna-7b": 0,
    **{f"yuchuantian/aigc_detector_{name}": 1 for name in ("env1", "env2", "env3", "env3short")},
}
_TAKE_QUESTION = ("hello-simpleai/chatgpt-qa-detector-roberta",)
_LLM_NAME = re.compile(r"(llm|ai|machine|chatgpt|gpt|fake)([ _-]?(generated|written))?|generated", re.I)
_HUMAN_NAME = re.compile(r"(human|real)([ _-]?(generated|written))?", re.I)


def llm_label(key: str, checkpoint: Checkpoint, stated: int | None) -> int:
    names = checkpoint.config.get("id2label") or {"0": "LABEL_0", "1": "LABEL_1"}
    if not checkpoint.has_head("ForSequenceClassification") or len(names) != 2:
        raise UserError(f"{key}: {checkpoint.model} is not a classifier with two labels")
    if stated is not None:
        if stated not in (0, 1):
            raise UserError(f"{key}.llm_label must be 0 or 1")
        return stated
    if checkpoint.model.lower() in _PUBLISHED:
        return _PUBLISHED[checkpoint.model.lower()]
    for label in (0, 1):
        if _LLM_NAME.fullmatch(names[str(label)]) and _HUMAN_NAME.fullmatch(names[str(1 - label)]):
            return label
    raise UserError(
        f"{key}: the labels of {checkpoint.model} ({', '.join(names.values())}) do not say which one means "
        f"LLM-written. Set {key}.llm_label to 0 or 1"
    )


def takes_question(model: str) -> bool:
    return model.lower() in _TAKE_QUESTION
