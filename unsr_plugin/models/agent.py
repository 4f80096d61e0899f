"""The agent's network, which all agents share: observations to Z and Q."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from unsr_plugin.layout import EntityLayout
from unsr_plugin.models.backends.dense import DenseTokens
from unsr_plugin.models.backends.packed import PackedTokens
from unsr_plugin.models.backends.tokens import Tokens
from unsr_plugin.models.encoder import Encoder, mlp
from unsr_plugin.settings import AgentSettings

NO_ACTION = -1


@dataclass
class Percept:
    """Observations as an agent reads them. It holds no weights, so two networks can share it."""

    tokens: Tokens
    active: Tensor  # [time, batch, agents]: who counts at each step


@dataclass
class AgentOutput:
    q: Tensor  # [time, batch, agents, actions]; zero for inactive agents
    query: Tensor | None  # [time, batch, agents, width]: what the mixer attends to
    memory: Tensor  # [batch, agents, width], after the last step


class TransformerAgent(nn.Module):
    def __init__(self, layout: EntityLayout, settings: AgentSettings) -> None:
        super().__init__()
        self.layout, self.settings = layout, settings
        self.memory_width, self.query_width = settings.token_dim, settings.unit_state_dim
        own_width = sum(segment.stop - segment.offset for segment in layout.own)
        own_width += settings.obs_last_action * layout.n_actions
        own_width += settings.obs_agent_id * layout.n_agents
        self.encoder = Encoder(
            [own_width, *(segment.width for segment in layout.entities)],
            settings.token_dim,
            settings.attention_heads,
            settings.mlp_dim,
            settings.blocks,
        )
        self.emb = nn.Linear(layout.n_slots * settings.token_dim, settings.unit_state_dim)
        self.q = mlp(settings.unit_state_dim, settings.unit_state_dim, layout.n_actions)

    def forward(
        self, percept: Percept, memory: Tensor | None = None, query: bool = True
    ) -> AgentOutput:
        tokens = percept.tokens
        if memory is None:
            memory = self.emb.bias.new_zeros(*percept.active.shape[1:], self.memory_width)
        f, memory = self.encoder(tokens, memory)
        z = tokens.flat_linear(f, self.emb).relu()
        return AgentOutput(tokens.spread(self.q(z)), tokens.spread(z) if query else None, memory)

    def perceive(
        self,
        obs: Tensor,  # [time, batch, agents, obs_size]
        last_actions: Tensor,  # [time, batch, agents]; NO_ACTION at an episode's start
        present: Tensor | None = None,  # [time, batch]: False in padding
        prepared: dict[Any, Any] | None = None,  # see PackedTokens
    ) -> Percept:
        layout, settings, device = self.layout, self.settings, obs.device
        own = [obs[..., s.offset : s.stop] for s in layout.own]
        if settings.obs_last_action:
            own.append(last_actions.unsqueeze(-1) == torch.arange(layout.n_actions, device=device))
        if settings.obs_agent_id:
            own.append(torch.eye(layout.n_agents, device=device).expand(*obs.shape[:-1], -1))
        if settings.mask_unseen and layout.life_signs:
            signs = [obs[..., s.offset : s.stop] for s in layout.segments if s.name in layout.life_signs]
            active = torch.cat(signs, -1).any(-1)
        else:
            active = obs.new_ones(obs.shape[:-1], dtype=torch.bool)
        if present is not None:
            active = active & present.unsqueeze(-1)
        parts = (layout.entities, obs, torch.cat(own, -1), active, settings.mask_unseen)
        if self.packs(device):
            return Percept(PackedTokens(*parts, {} if prepared is None else prepared), active)
        return Percept(DenseTokens(*parts), active)

    def packs(self, device: torch.device) -> bool:
        return device.type == "cpu" and self.settings.attention_backend == "auto"
