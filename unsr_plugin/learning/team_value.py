"""Q_tot from any mixer: ours, a host's or a user's."""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any, Mapping

from torch import Tensor, nn

from unsr_plugin import parts
from unsr_plugin.errors import UnsrError
from unsr_plugin.layout import EntityLayout
from unsr_plugin.models import mixers
from unsr_plugin.models.agent import AgentOutput


class TeamValue(nn.Module):
    def __init__(
        self, layout: EntityLayout, query_width: int | None, config: Mapping[str, Any]
    ) -> None:
        super().__init__()
        sizes = {
            "n_agents": layout.n_agents,
            "n_actions": layout.n_actions,
            "state_shape": layout.state_size,
            "query_shape": query_width or 1,
        }
        build = parts.choose("mixer", config["mixer"], mixers.REGISTRY)
        self.network = build(SimpleNamespace(**{**config, **config["mixer_args"], **sizes}))
        self.takes_queries = mixers.takes_queries(self.network)
        if self.takes_queries and query_width is None:
            raise UnsrError(
                f"This agent has nothing to give the mixer as mixer_query={config['mixer_query']}: "
                "set mixer_query to memory or obs, or mixer to qmix or vdn."
            )

    def forward(self, output: AgentOutput, actions: Tensor, state: Tensor, alive: Tensor) -> Tensor:
        """[time, batch], for the agents' `actions`. A mixer gets PyMARL's [batch, time, ...]."""
        qs = output.q.gather(-1, actions.unsqueeze(-1)).squeeze(-1)
        given = [part.transpose(0, 1).contiguous() for part in (qs, state)]
        if output.query is not None:
            given += [output.query.transpose(0, 1), alive.transpose(0, 1)]
        return self.network(*given).reshape(given[0].shape[:2]).transpose(0, 1)
