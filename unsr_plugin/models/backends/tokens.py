"""What the model may ask of an arrangement of tokens."""

from __future__ import annotations

from typing import Protocol, Sequence

from torch import Tensor, nn


class Tokens(Protocol):
    """The tokens of some agents over some steps.

    A *view* is one agent at one step. How views and tokens are laid out is the back end's affair:
    the model applies layers along the last axis, and comes here for everything else. A `kind`
    counts through the layout's entity segments.
    """

    features: list[Tensor]  # of the self token, then of each kind

    def recur(
        self, blocks: nn.ModuleList, embedded: Sequence[Tensor], memory: Tensor
    ) -> tuple[Tensor, Tensor]:
        """At each step, run the blocks over h(t-1) and the embedded tokens.

        Returns every step's output f, and the last memory, [batch, agents, width]. A step at which
        an agent is not active leaves its memory as it is.
        """

    def without_memory(self) -> Tokens:
        """The same tokens but the memory, for `recur` and `flat_linear`."""

    def flat_linear(self, f: Tensor, layer: nn.Linear) -> Tensor:
        """layer(flatten(f)) for each view, with zeros for unseen entities."""

    def split(self, f: Tensor) -> Sequence[Tensor]:
        """Each view's memory and self token, then the tokens of each kind."""

    def mean(self, kind: int, values: Tensor) -> Tensor:
        """For each view, the mean over the tokens of a kind that it sees; zero if none."""

    def match(self, kind: int, values: Tensor, vectors: Tensor) -> Tensor:
        """Each token of a kind, dotted with its view's vector: [*views, count]."""

    def by_slot(self, kind: int, values: Tensor) -> Tensor:
        """A kind's tokens' values as [*views, count, width], with zeros for the unseen."""

    def select(self, values: Tensor) -> Tensor:
        """From [time, batch, agents, width], each view's values."""

    def spread(self, values: Tensor) -> Tensor:
        """Each view's values, as [time, batch, agents, width], with zeros for inactive agents."""
