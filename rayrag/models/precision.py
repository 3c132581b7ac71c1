"""Which number format the hardware is fast at."""

import os


def cpu_dtype() -> str:
    """Without bf16 instructions, bf16 products are several times slower than fp32 ones."""
    from llvmlite.binding import get_host_cpu_features

    if os.environ.get("ONEDNN_MAX_CPU_ISA", "").upper().startswith(("SSE", "AVX2")):
        return "float32"  # torch has been told not to use them
    features = get_host_cpu_features()
    return "bfloat16" if features.get("avx512bf16") or features.get("amx-bf16") else "float32"


def gpu_dtype(compute_capability: float) -> str:
    return "bfloat16" if compute_capability >= 8 else "float16"
