"""Generating on a CPU, where padding, finished rows and copies of the attention cache all cost their full price."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from transformers import AttentionInterface, AttentionMaskInterface, DynamicCache, DynamicLayer
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import sdpa_mask

from rayrag.models.batching import token_batches

_TOKENS_AT_ONCE = 1024  # activations of this size stay in the processor's cache
_RETIRED_SHARE = 0.1  # dropping rows copies the cache, so it waits for this many
_SHARED_SHARE = 0.15
_ATTENTION = "sdpa_by_group"

KeysAndValues = tuple[torch.Tensor, torch.Tensor]
Chooser = Callable[[list[int], torch.Tensor, torch.Tensor], torch.Tensor]
"""From rows, their tokens so far (the prompt's last, then the reply's) and their logits, to their next tokens."""


def prepare(model: Any) -> bool:
    """Whether `decode` can run it. Only plain attention keeps every position, as moving them between batches needs."""
    layers = DynamicCache(config=model.config).layers
    is_plain = bool(layers) and all(type(layer) is DynamicLayer for layer in layers)
    if model.device.type != "cpu" or not is_plain or model.config._attn_implementation != "sdpa":
        return False
    if not model._supports_attention_backend:
        return False
    AttentionInterface.register(_ATTENTION, _attend)
    AttentionMaskInterface.register(_ATTENTION, sdpa_mask)
    model.set_attn_implementation(_ATTENTION)
    return True


def decode(
    model: Any, prompts: Sequence[list[int]], limit: int, endings: list[int], choose: Chooser
) -> list[list[int]]:
    """Each prompt's reply, up to its ending."""
    cache = _prefilled(model, prompts, limit)
    lengths = torch.tensor([[len(prompt)] for prompt in prompts])
    width = int(lengths.max())
    is_real = torch.arange(width + limit) >= width - lengths
    tokens = torch.tensor([[prompt[-1], *[0] * limit] for prompt in prompts])
    rows = list(range(len(prompts)))
    ended: dict[int, int] = {}
    for step in range(limit):
        logits = model(
            input_ids=tokens[rows, step : step + 1],
            attention_mask=is_real[rows, None, None, : width + step],
            position_ids=lengths[rows] - 1 + step,
            past_key_values=cache,
        ).logits
        tokens[rows, step + 1] = chosen = choose(rows, tokens[rows, : step + 1], logits[:, -1].float())
        ended = {row: step for row, token in zip(rows, chosen.tolist(), strict=True) if token in endings} | ended
        going = [at for at, row in enumerate(rows) if row not in ended]
        if not going:
            break
        if len(going) <= (1 - _RETIRED_SHARE) * len(rows):
            rows = [rows[at] for at in going]
            for layer in cache.layers:
                layer.keep(going)
    return [reply[1 : 1 + ended.get(row, limit)] for row, reply in enumerate(tokens.tolist())]


class _RoomyLayer(DynamicLayer):
    """Has room for the replies too, so that it is not copied at every step."""

    def __init__(self, room: list[torch.Tensor], filled: int) -> None:
        super().__init__()
        self.is_initialized, self.dtype, self.device = True, room[0].dtype, room[0].device
        self.room, self._filled = room, filled
        self.keep(slice(None))

    def keep(self, rows: list[int] | slice) -> None:
        self.room = [part[rows] for part in self.room]
        self.keys, self.values = (part[:, :, : self._filled] for part in self.room)

    def update(self, keys: torch.Tensor, values: torch.Tensor, *_: Any, **__: Any) -> tuple[torch.Tensor, torch.Tensor]:
        for part, new in zip(self.room, (keys, values), strict=True):
            part[:, :, self._filled : self._filled + new.shape[2]] = new
        self._filled += keys.shape[2]
        self.keys, self.values = (part[:, :, : self._filled] for part in self.room)
        return self.keys, self.values


def _prefilled(model: Any, prompts: Sequence[list[int]], new_tokens: int) -> Any:
    """The attention cache of left-padded prompts up to their last token, without computing the padding."""
    width = max(map(len, prompts)) - 1
    cache = DynamicCache(config=model.config)
    # A shared opening, such as a chat template's, is read once. Attention after it needs a mask, and so is slower.
    shared = min(
        [
            *(at for at, tokens in enumerate(zip(*prompts, strict=False)) if len(set(tokens)) > 1),
            min(map(len, prompts)) - 1,
        ]
    )
    shared *= len(prompts) > 1 and shared > _SHARED_SHARE * width
    opening = _read(model, [prompts[0][:shared]], []) if shared else []
    for number, batch in enumerate(token_batches([len(prompt) - shared for prompt in prompts], _TOKENS_AT_ONCE)):
        read = _read(model, [prompts[at][shared:] for at in batch], opening)
        if not number:
            rooms = (
                [s.new_zeros(len(prompts), s.shape[1], width + new_tokens, s.shape[3]) for s in pair] for pair in read
            )
            cache.layers = [_RoomyLayer(room, width) for room in rooms]
        for layer, pair in zip(cache.layers, read, strict=True):
            for target, source in zip(layer.room, pair, strict=True):
                for row, at in enumerate(batch):
                    length = len(prompts[at]) - 1
                    target[at, :, width - length : width] = source[row, :, :length]
    return cache


def _read(model: Any, rows: Sequence[list[int]], opening: list[KeysAndValues]) -> list[KeysAndValues]:
    """Each layer's cache of the opening and these rows. No real token attends to the padding, which comes after it."""
    cache = DynamicCache(config=model.config)
    for layer, pair in enumerate(opening):
        cache.update(*(part.expand(len(rows), -1, -1, -1) for part in pair), layer)
    ids = torch.nn.utils.rnn.pad_sequence(list(map(torch.tensor, rows)), batch_first=True)
    model.base_model(input_ids=ids, past_key_values=cache, use_cache=True)
    return [(layer.keys, layer.values) for layer in cache.layers]


def _attend(
    module: Any, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, attention_mask: Any, **options: Any
) -> tuple[torch.Tensor, None]:
    """In a step, the heads that share a key pose as that many queries of one head, so each key is read once."""
    rows, heads, length, size = query.shape
    if length > 1:
        return sdpa_attention_forward(module, query, key, value, attention_mask, **options)
    groups = query.reshape(rows, key.shape[1], -1, size)
    mixed = torch.nn.functional.scaled_dot_product_attention(
        groups, key, value, attention_mask, scale=options.get("scaling")
    )
    return mixed.reshape(rows, 1, heads, -1), None
