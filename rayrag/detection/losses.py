"""Training losses. Each worker computes its share of a global batch's loss, and the shares add up to it."""

from collections.abc import Callable, Sequence

import torch

from rayrag.detection import mpu


def cross_entropy(llm_log_odds: torch.Tensor, is_llm: Sequence[bool], mine: slice) -> torch.Tensor:
    labels = torch.tensor(is_llm[mine], dtype=torch.float32, device=llm_log_odds.device)
    return torch.nn.functional.binary_cross_entropy_with_logits(llm_log_odds, labels, reduction="sum") / len(is_llm)


def positive_unlabelled(
    llm_log_odds: torch.Tensor,
    is_llm: Sequence[bool],
    tokens: Sequence[int],
    mine: slice,
    summed: Callable[[torch.Tensor], torch.Tensor],
) -> torch.Tensor:
    """MPU's non-negative risk, which is added to the cross-entropy. `summed` adds a value up over the workers."""
    device = llm_log_odds.device
    llm, is_short = torch.tensor(is_llm, device=device), torch.tensor(tokens, device=device) < mpu.SHORT_TOKENS
    positive, unlabelled = (members / members.sum().clamp(min=1) for members in (~llm & ~is_short, llm & is_short))
    positive = positive * torch.tensor(list(map(mpu.prior, tokens)), device=device)
    human = (-llm_log_odds).sigmoid()
    positive_risk = (positive[mine] * (-human).sigmoid()).sum()
    negative_risk = ((unlabelled - positive)[mine] * human.sigmoid()).sum()
    return mpu.WEIGHT * (positive_risk + negative_risk * (summed(negative_risk.detach().clone()) > 0))
