"""Hashes that stay the same across processes and releases: keys, ids and random streams."""

import json
import random
from typing import Any

import xxhash


def digest(*parts: object) -> bytes:
    return xxhash.xxh3_128_digest(json.dumps(parts, sort_keys=True).encode())


def input_key(model: str, item: tuple[Any, ...]) -> bytes:
    """Several times as fast as `digest`, for a long text and then a few plain values."""
    return xxhash.xxh3_128_digest(f"{model}{item[1:]!a}{item[0]}".encode(errors="surrogatepass"))


def fingerprint(*parts: object) -> str:
    return digest(*parts).hex()


def derive_seed(*parts: object) -> int:
    """31 bits, which every generator back end accepts."""
    return int.from_bytes(digest(*parts)[:4]) >> 1


def random_stream(*parts: object) -> random.Random:
    return random.Random(int.from_bytes(digest(*parts)))
