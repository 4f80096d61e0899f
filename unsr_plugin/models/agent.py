"""The agent's network, which all agents share: observations to Q, and to the mixer's query."""

from __future__ import annotations

from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor, nn

from unsr_plugin import parts
from unsr_plugin.layout import EntityLayout
from unsr_plugin.models import heads
from unsr_plugin.models.backends.dense import DenseTokens
from unsr_plugin.models.backends.packed import PackedTokens
from unsr_plugin.models.backends.tokens import Tokens
from unsr_plugin.models.encoder import Encoder
from unsr_plugin.models.encoding import Encoding
from unsr_plugin.settings import AgentSettings

NO_ACTION = -1


@dataclass
class Percept:
    """Observations as an agent reads them. It holds no weights, so two networks can share it."""

    obs: Tensor  # [time, batch, agents, obs_size]
    active: Tensor  # [time, batch, agents]: who counts at each step
    inputs: Any  # a transformer's Tokens, or a GRU's flat input


@dataclass
class AgentOutput:
    q: Tensor  # [time, batch, agents, actions]
    query: Tensor | None  # [time, batch, agents, width]: what the mixer attends to, if asked for
    memory: Tensor  # [batch, agents, width], after the last step


class Agent(nn.Module):
    """What the two kinds of agent share."""

    query_width: int | None  # None: this agent has nothing of the kind that `mixer_query` names
    tokens_per_view: int  # a measure of the work for one agent at one step
    fewest_chunks = 2  # of a minibatch on a CPU, so that a second thread has work

    def __init__(self, layout: EntityLayout, settings: AgentSettings) -> None:
        super().__init__()
        self.layout, self.settings = layout, settings
        self.extra_width = settings.obs_last_action * layout.n_actions
        self.extra_width += settings.obs_agent_id * layout.n_agents

    def perceive(
        self,
        obs: Tensor,
        last_actions: Tensor,  # [time, batch, agents]; NO_ACTION at an episode's start
        present: Tensor | None = None,  # [time, batch]: False in padding
        prepared: dict[Any, Any] | None = None,  # see PackedTokens
    ) -> Percept:
        layout, device, extras = self.layout, obs.device, []
        if self.settings.obs_last_action:
            extras.append(
                last_actions.unsqueeze(-1) == torch.arange(layout.n_actions, device=device)
            )
        if self.settings.obs_agent_id:
            extras.append(torch.eye(layout.n_agents, device=device).expand(*obs.shape[:-1], -1))
        active = self._alive(obs)
        if present is not None:
            active = active & present.unsqueeze(-1)
        return Percept(obs, active, self._inputs(obs, extras, active, prepared))

    def runs_in_chunks(self, device: torch.device) -> bool:
        return device.type == "cpu" and self.settings.attention_backend == "auto"

    def _alive(self, obs: Tensor) -> Tensor:
        return obs.new_ones(obs.shape[:-1], dtype=torch.bool)

    def _inputs(self, obs: Tensor, extras: list[Tensor], active: Tensor, prepared: Any) -> Any:
        raise NotImplementedError


class TransformerAgent(Agent):
    def __init__(self, layout: EntityLayout, settings: AgentSettings) -> None:
        super().__init__(layout, settings)
        width, z_width = settings.token_dim, settings.unit_state_dim
        self.encoder = Encoder(
            [layout.own_width + self.extra_width, *(segment.width for segment in layout.entities)],
            width,
            settings.attention_heads,
            settings.mlp_dim,
            settings.blocks,
        )
        args = {**dict(settings), **settings.head_args, "n_actions": layout.n_actions}
        head_class = parts.choose("head", settings.head, heads.REGISTRY)
        self.head = head_class(SimpleNamespace(**{**args, "layout": layout}))
        if settings.mixer_query == "entities":
            self.entities_emb = nn.Linear((layout.n_slots - 1) * width, z_width)
        self.tokens_per_view = layout.n_slots
        self.query_width = {
            "z": z_width if getattr(self.head, "has_unit_state", True) else None,
            "obs": layout.obs_size,
            "memory": width,
            "entities": z_width,
        }[settings.mixer_query]

    def forward(
        self, percept: Percept, memory: Tensor | None = None, query: bool = False
    ) -> AgentOutput:
        tokens = percept.inputs
        if memory is None:
            memory = percept.obs.new_zeros(*percept.active.shape[1:], self.settings.token_dim)
        values, last_memory = self.encoder(tokens, memory)
        f = Encoding(self.layout, tokens, values, percept.obs)
        q, z = self.head(f)
        return AgentOutput(
            tokens.spread(q), self._query(f, z, memory) if query else None, last_memory
        )

    def _query(self, f: Encoding, z: Tensor, memory: Tensor) -> Tensor:
        """The paper's Z, or what its ablations put in Z's place."""
        kind = self.settings.mixer_query
        if kind == "obs":
            return f.obs
        if kind == "entities":
            now = f.tokens.without_memory()
            z = now.flat_linear(self.encoder(now, memory)[0], self.entities_emb).relu()
        return f.tokens.spread(f.memory if kind == "memory" else z)

    def _alive(self, obs: Tensor) -> Tensor:
        signs = [s for s in self.layout.segments if s.name in self.layout.life_signs]
        if not (signs and self.settings.mask_unseen):
            return super()._alive(obs)
        return torch.cat([obs[..., s.offset : s.stop] for s in signs], -1).any(-1)

    def _inputs(self, obs: Tensor, extras: list[Tensor], active: Tensor, prepared: Any) -> Tokens:
        own = [obs[..., s.offset : s.stop] for s in self.layout.own]
        own_features = torch.cat([obs[..., :0], *own, *extras], -1)
        given = (self.layout.entities, obs, own_features, active, self.settings.mask_unseen)
        if self.runs_in_chunks(obs.device):
            return PackedTokens(*given, {} if prepared is None else prepared)
        return DenseTokens(*given)


class GruAgent(Agent):
    """PyMARL2's recurrent agent. Like that one, it runs every agent at every step, dead or not."""

    tokens_per_view = 2
    fewest_chunks = 1  # each chunk pays for torch's loop over the steps again

    def __init__(self, layout: EntityLayout, settings: AgentSettings) -> None:
        super().__init__(layout, settings)
        width = settings.rnn_hidden_dim
        self.embed = nn.Linear(layout.obs_size + self.extra_width, width)
        self.gru = nn.GRU(width, width)
        self.q = nn.Linear(width, layout.n_actions)
        self.query_width = {"obs": layout.obs_size, "memory": width}.get(settings.mixer_query)

    def forward(
        self, percept: Percept, memory: Tensor | None = None, query: bool = False
    ) -> AgentOutput:
        start = None if memory is None else memory.flatten(0, 1).unsqueeze(0)
        hidden, _ = self.gru(self.embed(percept.inputs).relu().flatten(1, 2), start)
        hidden = hidden.view(*percept.active.shape, -1)
        wanted = percept.obs if self.settings.mixer_query == "obs" else hidden
        return AgentOutput(self.q(hidden), wanted if query else None, hidden[-1])

    def _inputs(self, obs: Tensor, extras: list[Tensor], active: Tensor, prepared: Any) -> Tensor:
        return torch.cat([obs, *extras], -1)


def build_agent(layout: EntityLayout, settings: AgentSettings) -> Agent:
    return (GruAgent if settings.encoder == "gru" else TransformerAgent)(layout, settings)
