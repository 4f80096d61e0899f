"""The one operator in a block that looks across tokens."""

from __future__ import annotations

from torch import Tensor, nn

from unsr_plugin import compat


class Attention(nn.Module):
    """softmax(Q K^T / sqrt(d_k)) V for each head, over the visible tokens."""

    def __init__(self, heads: int) -> None:
        super().__init__()
        self.heads = heads

    def _split(self, qkv: Tensor) -> list[Tensor]:
        parts = qkv.view(*qkv.shape[:2], 3, self.heads, -1).unbind(2)
        return [part.transpose(1, 2) for part in parts]

    def forward(self, qkv: Tensor, mask: Tensor) -> Tensor:
        # qkv: [rows, slots, 3 * width]. mask: [rows, 1, 1, slots], 0 or minus infinity.
        query, key, value = self._split(qkv)
        return compat.attention(query, key, value, mask).transpose(1, 2).flatten(2)

    def weights(self, qkv: Tensor, mask: Tensor) -> Tensor:
        """The softmax itself, [rows, heads, queries, keys], which `forward` never stores."""
        query, key, _ = self._split(qkv)
        return compat.attention_weights(query, key, mask)

    def extra_repr(self) -> str:
        return f"heads={self.heads}"
