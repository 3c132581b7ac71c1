"""Reading prompts on a CPU, where it takes more time than writing the replies."""

from collections.abc import Sequence
from typing import Any

import torch
from transformers import DynamicCache, DynamicLayer, StaticCache

from rayrag.models.batching import token_batches

_TOKENS_AT_ONCE = 1024  # activations of this size stay in the processor's cache


def can_prefill(model: Any) -> bool:
    """Only plain attention keeps every position, as moving them between batches needs."""
    layers = DynamicCache(config=model.config).layers
    return model.device.type == "cpu" and bool(layers) and all(type(layer) is DynamicLayer for layer in layers)


def prefill(model: Any, prompts: Sequence[list[int]], new_tokens: int) -> Any:
    """The attention cache of left-padded prompts up to their last token, without computing the padding.

    It has room for the replies too, so that it is not copied at every step.
    """
    width = max(map(len, prompts)) - 1
    padded: list[list[torch.Tensor]] = []
    for batch in token_batches([len(prompt) for prompt in prompts], _TOKENS_AT_ONCE):
        rows = [torch.tensor(prompts[at]) for at in batch]
        # Padding on the right needs no mask: no real token attends to what comes after it.
        output = model.base_model(input_ids=torch.nn.utils.rnn.pad_sequence(rows, batch_first=True), use_cache=True)
        layers = [(layer.keys, layer.values) for layer in output.past_key_values.layers]
        padded = padded or [[s.new_zeros(len(prompts), s.shape[1], width, s.shape[3]) for s in pair] for pair in layers]
        for targets, sources in zip(padded, layers, strict=True):
            for target, source in zip(targets, sources, strict=True):
                for row, at in enumerate(batch):
                    length = len(prompts[at]) - 1
                    target[at, :, width - length :] = source[row, :, :length]
    cache = StaticCache(config=model.config, max_cache_len=width + 1 + new_tokens)
    for layer in range(len(padded)):
        cache.update(*padded.pop(0), layer)
    return cache
