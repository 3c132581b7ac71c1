"""A model's size, estimated from its config.json."""

from typing import Any, NamedTuple


class Size(NamedTuple):
    parameters: float
    cached_per_token: float
    """Numbers that attention keeps for each token of context."""


def estimate_size(config: dict[str, Any]) -> Size:
    config = config.get("text_config") or config

    def first(*names: str, default: int) -> int:
        return next((config[name] for name in names if isinstance(config.get(name), int)), default)

    width = first("hidden_size", "n_embd", "d_model", "dim", default=768)
    layers = first("num_hidden_layers", "n_layer", "n_layers", "num_layers", default=12)
    heads = first("num_attention_heads", "n_head", "n_heads", "num_heads", default=12)
    head_width = first("head_dim", "d_kv", default=width // heads)
    key_width = first("num_key_value_heads", default=heads) * head_width
    inner = first("moe_intermediate_size", "intermediate_size", "ffn_dim", "d_ff", "hidden_dim", default=4 * width)
    experts = first("num_local_experts", "num_experts", "n_routed_experts", default=1)
    is_gated = config.get("hidden_act") == "silu" or "num_key_value_heads" in config
    layer: float = 2 * width * (heads * head_width + key_width) + (3 if is_gated else 2) * width * inner * experts
    layer *= 2.4 if config.get("is_encoder_decoder") else 1  # the decoder also attends to the encoder
    embeddings = first("vocab_size", default=50_000) * width * (1 if config.get("tie_word_embeddings", True) else 2)
    return Size(layers * layer + embeddings, 2 * layers * key_width)
