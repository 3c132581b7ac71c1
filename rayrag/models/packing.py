"""A BERT or RoBERTa classifier's own layers, run without padding.

It serves inference and training alike. Only the first token reaches the head, so the last layer is computed for that
token alone. As no text is padded, its score does not depend on its neighbours' lengths.
"""

import itertools
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor


def can_pack(model: Any, dtype: torch.dtype) -> bool:
    """`dtype` is the one that it computes in."""
    config = model.config
    if config.model_type not in ("bert", "roberta", "xlm-roberta") or config.is_decoder:
        return False
    return model.device.type == "cpu" or (  # FlashAttention's limits
        dtype != torch.float32
        and torch.cuda.get_device_capability(model.device)[0] >= 8
        and config.hidden_size // config.num_attention_heads in range(8, 257, 8)
    )


def packed_logits(model: Any, inputs: Mapping[str, Tensor]) -> Tensor:
    """`inputs` are padded on the right, and on the CPU, so that reading their lengths does not wait for a GPU."""
    body, send = model.base_model, partial(Tensor.to, device=model.device, non_blocking=True)
    lengths = inputs["attention_mask"].sum(dim=1)
    bounds = send(torch.nn.functional.pad(lengths.cumsum(0), (1, 0)).int())
    mix = partial(_mix_runs, lengths.tolist()) if bounds.is_cpu else partial(_mix_flash, bounds, int(lengths.max()))
    states = body.embeddings(**{name: send(inputs[name]) for name in ("input_ids", "token_type_ids") if name in inputs})
    states = states.flatten(0, 1).index_select(0, send(inputs["attention_mask"].flatten().nonzero()[:, 0]))
    for layer in body.encoder.layer:
        heads = layer.attention.self
        wanted = states.index_select(0, bounds[:-1]) if layer is body.encoder.layer[-1] else states
        parts = heads.query(wanted), heads.key(states), heads.value(states)
        query, key, value = (part.view(len(part), heads.num_attention_heads, -1) for part in parts)
        mixed = mix(query, key, value, heads.dropout.p * heads.training)
        states = layer.feed_forward_chunk(layer.attention.output(mixed.flatten(1), wanted))
    first = states[:, None]
    return torch.as_tensor(model.classifier(model.dropout(body.pooler(first)) if body.pooler else first))


def _mix_runs(lengths: Sequence[int], query: Tensor, key: Tensor, value: Tensor, dropout: float) -> Tensor:
    """Texts of one length share a call if they are neighbours."""
    runs = [(len(list(same)), length) for length, same in itertools.groupby(lengths)]
    counts, sizes = [count for count, _ in runs], [count * length for count, length in runs]
    queries, outputs = query.split(sizes if len(query) == len(key) else counts), []
    for count, *parts in zip(counts, queries, key.split(sizes), value.split(sizes), strict=True):
        asked, keys, values = (part.view(count, -1, *key.shape[1:]).transpose(1, 2) for part in parts)
        mixed = torch.nn.functional.scaled_dot_product_attention(asked, keys, values, dropout_p=dropout)
        outputs.append(mixed.transpose(1, 2).flatten(0, 1))
    return torch.cat(outputs)


def _mix_flash(bounds: Tensor, longest: int, query: Tensor, key: Tensor, value: Tensor, dropout: float) -> Any:
    """The operator behind torch's `varlen_attn`, which itself offers no dropout."""
    asked = bounds if len(query) == len(key) else torch.arange(len(bounds), dtype=bounds.dtype, device=bounds.device)
    flash = torch.ops.aten._flash_attention_forward.default
    return flash(query, key, value, asked, bounds, longest, longest, dropout, False, False)[0]
