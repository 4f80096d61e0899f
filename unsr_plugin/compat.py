"""All that differs between torch 1.12 and a current torch."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

CURRENT_TORCH = hasattr(functional, "scaled_dot_product_attention")


def attention_weights(query: Tensor, key: Tensor, mask: Tensor) -> Tensor:
    return (query * query.shape[-1] ** -0.5 @ key.transpose(-1, -2) + mask).softmax(-1)


def attention(query: Tensor, key: Tensor, value: Tensor, mask: Tensor) -> Tensor:
    """softmax(Q K^T / sqrt(d) + mask) V."""
    if CURRENT_TORCH:
        return functional.scaled_dot_product_attention(query, key, value, mask)
    return attention_weights(query, key, mask) @ value


def load(path: Path) -> Any:
    """Read a torch file onto the CPU, refusing pickled code where torch can."""
    options: dict[str, Any] = {"weights_only": True} if CURRENT_TORCH else {}
    return torch.load(path, map_location="cpu", **options)
