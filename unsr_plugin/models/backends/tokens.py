"""What the model may ask of an arrangement of tokens."""

from __future__ import annotations

from typing import Protocol, Sequence

from torch import Tensor, nn

MEMORY_SLOT, SELF_SLOT = 0, 1


class Tokens(Protocol):
    """The tokens of some agents over some steps.

    A *view* is one agent at one step. How views and tokens are laid out is the back end's affair:
    the model applies layers along the last axis, and comes here for everything else.
    """

    features: Sequence[Tensor]  # of the self token, then of each of the layout's entity segments

    def recur(
        self, blocks: nn.ModuleList, embedded: Sequence[Tensor], memory: Tensor
    ) -> tuple[Tensor, Tensor]:
        """At each step, run the blocks over h(t-1) and the embedded tokens.

        Returns every step's output f, and the last memory, [batch, agents, width]. A step at which
        an agent is not active leaves its memory as it is.
        """

    def flat_linear(self, f: Tensor, layer: nn.Linear) -> Tensor:
        """layer(flatten(f)) for each view, with zeros for unseen entities."""

    def spread(self, values: Tensor) -> Tensor:
        """Each view's values, as [time, batch, agents, width], with zeros for inactive agents."""
