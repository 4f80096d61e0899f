"""The one operator in a block that looks across tokens."""

from __future__ import annotations

from torch import Tensor, nn

from unsr_plugin import compat


class Attention(nn.Module):
    """softmax(Q K^T / sqrt(d_k)) V for each head, over the visible tokens."""

    def __init__(self, heads: int) -> None:
        super().__init__()
        self.heads = heads

    def forward(self, qkv: Tensor, mask: Tensor) -> Tensor:
        # qkv: [rows, slots, 3 * width]. mask: [rows, 1, 1, slots], 0 or minus infinity.
        rows, slots, _ = qkv.shape
        parts = qkv.view(rows, slots, 3, self.heads, -1).unbind(2)
        query, key, value = (part.transpose(1, 2) for part in parts)
        return compat.attention(query, key, value, mask).transpose(1, 2).reshape(rows, slots, -1)

    def extra_repr(self) -> str:
        return f"heads={self.heads}"
