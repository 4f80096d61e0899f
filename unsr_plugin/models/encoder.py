"""The transformer encoder: entities and the memory h(t-1) in, f = {h(t), e_1..e_m} out."""

from __future__ import annotations

from typing import Sequence

from torch import Tensor, nn

from unsr_plugin.models.backends.attention import Attention
from unsr_plugin.models.backends.tokens import Tokens


def mlp(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.ReLU(), nn.Linear(hidden, outputs))


class Block(nn.Module):
    def __init__(self, width: int, heads: int, mlp_width: int) -> None:
        super().__init__()
        self.qkv = nn.Linear(width, 3 * width)  # W_q, W_k and W_v
        self.attention = Attention(heads)
        self.join_heads = nn.Linear(width, width)
        self.attention_norm = nn.LayerNorm(width)
        self.mlp = mlp(width, mlp_width, width)
        self.mlp_norm = nn.LayerNorm(width)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        x = self.attention_norm(x + self.join_heads(self.attention(self.qkv(x), mask)))
        return self.mlp_norm(x + self.mlp(x))


class Encoder(nn.Module):
    """`feature_widths` has the self token's width, then that of each kind of entity."""

    def __init__(
        self, feature_widths: Sequence[int], width: int, heads: int, mlp_width: int, blocks: int
    ) -> None:
        super().__init__()
        self.embeddings = nn.ModuleList(nn.Linear(inputs, width) for inputs in feature_widths)
        self.blocks = nn.ModuleList(Block(width, heads, mlp_width) for _ in range(blocks))

    def forward(self, tokens: Tokens, memory: Tensor) -> tuple[Tensor, Tensor]:
        """f at every step, and the last step's h. memory: [batch, agents, width]."""
        embedded = [embed(rows) for embed, rows in zip(self.embeddings, tokens.features)]
        return tokens.recur(self.blocks, embedded, memory)
