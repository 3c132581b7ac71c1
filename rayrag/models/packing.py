"""A BERT or RoBERTa classifier's own layers, run on a CPU without padding.

It serves inference and training alike. Only the first token reaches the head, so the last layer is computed for that
token alone. As no text is padded, its score does not depend on its neighbours' lengths.
"""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import torch


def can_pack(model: Any) -> bool:
    config = model.config
    is_plain = not config.is_decoder if config.model_type in ("bert", "roberta", "xlm-roberta") else False
    return is_plain and model.device.type == "cpu"


def packed_logits(model: Any, inputs: Mapping[str, torch.Tensor]) -> torch.Tensor:
    """`inputs` are padded on the right. Texts of one length share an attention call if they are neighbours."""
    body, is_real = model.base_model, inputs["attention_mask"].bool()
    lengths = is_real.sum(dim=1)
    runs = [(len(list(same)), length) for length, same in itertools.groupby(lengths.tolist())]
    states = body.embeddings(input_ids=inputs["input_ids"], token_type_ids=inputs.get("token_type_ids"))[is_real]
    for layer in body.encoder.layer:
        wanted = states[lengths.cumsum(0) - lengths] if layer is body.encoder.layer[-1] else states
        states = layer.attention.output(_attend(layer.attention.self, wanted, states, runs), wanted)
        states = layer.feed_forward_chunk(states)
    first = states[:, None]
    return torch.as_tensor(model.classifier(model.dropout(body.pooler(first)) if body.pooler else first))


def _attend(heads: Any, wanted: torch.Tensor, states: torch.Tensor, runs: Sequence[tuple[int, int]]) -> torch.Tensor:
    sizes = [count * length for count, length in runs]
    queries = heads.query(wanted).split(sizes if wanted is states else [count for count, _ in runs])
    outputs = []
    for (count, _), *parts in zip(
        runs, queries, heads.key(states).split(sizes), heads.value(states).split(sizes), strict=True
    ):
        shape = count, -1, heads.num_attention_heads, heads.attention_head_size
        query, key, value = (part.view(shape).transpose(1, 2) for part in parts)
        mixed = torch.nn.functional.scaled_dot_product_attention(
            query, key, value, dropout_p=heads.dropout.p * heads.training
        )
        outputs.append(mixed.transpose(1, 2).reshape(-1, heads.all_head_size))
    return torch.cat(outputs)
