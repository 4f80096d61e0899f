"""The controller: chooses all agents' actions, one step at a time."""

from __future__ import annotations

from pathlib import Path
from typing import Any, Iterator

import torch
from torch import Tensor, nn

from unsr_plugin import compat
from unsr_plugin.layout import EntityLayout
from unsr_plugin.learning.contract import Batch, Selector
from unsr_plugin.models.agent import NO_ACTION, build_agent
from unsr_plugin.settings import AgentSettings

ALL = slice(None)


class Controller:
    """PyMARL's "MAC". Change the weights between episodes only: a CPU reads them once for each."""

    def __init__(
        self, layout: EntityLayout, settings: AgentSettings, selector: Selector | None = None
    ) -> None:
        self.layout, self.action_selector = layout, selector
        self.agent = build_agent(layout, settings)
        self.init_hidden(0)

    def init_hidden(self, batch_size: int) -> None:
        """Start new episodes."""
        self.hidden_states: Tensor | None = None
        self._prepared: dict[Any, Any] = {}

    def step(self, obs: Tensor, last_actions: Tensor | None) -> Tensor:
        """Advance the memory and return Q, [batch, agents, actions]. obs: [batch, agents, size]."""
        if last_actions is None:
            last_actions = torch.full(obs.shape[:-1], NO_ACTION, device=obs.device)
        percept = self.agent.perceive(obs[None], last_actions[None], prepared=self._prepared)
        output = self.agent(percept, self.hidden_states)
        self.hidden_states = output.memory
        return output.q[0]

    def forward(self, batch: Batch, t: int, test_mode: bool = False) -> Tensor:
        return self.step(batch["obs"][:, t], batch["actions"][:, t - 1, :, 0] if t else None)

    @torch.no_grad()
    def select_actions(
        self,
        batch: Batch,
        t_ep: int,
        t_env: int,
        bs: slice | list[int] = ALL,
        test_mode: bool = False,
    ) -> Tensor:
        """Actions for the envs in `bs`. The memory advances in all envs."""
        assert self.action_selector is not None, "this controller was built without a selector"
        q, available = self.forward(batch, t_ep), batch["avail_actions"][:, t_ep]
        if isinstance(bs, slice) or list(bs) != list(range(len(q))):
            q, available = q[bs], available[bs]
        return self.action_selector.select_action(q, available, t_env, test_mode=test_mode)

    def parameters(self) -> Iterator[nn.Parameter]:
        return self.agent.parameters()

    def load_state(self, other: Controller) -> None:
        self.agent.load_state_dict(other.agent.state_dict())

    def cuda(self) -> None:
        self.agent.cuda()

    def save_models(self, path: str) -> None:
        torch.save(self.agent.state_dict(), Path(path, "agent.th"))

    def load_models(self, path: str) -> None:
        self.agent.load_state_dict(compat.load(Path(path, "agent.th")))
