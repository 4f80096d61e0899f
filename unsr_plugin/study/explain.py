"""`unsr explain`: one episode, with what each agent attended to and the credit that it got."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any, Mapping

import numpy as np
import torch
from torch import Tensor

from unsr_plugin.config import map_of
from unsr_plugin.envs.scene import scene_of
from unsr_plugin.layout import EntityLayout
from unsr_plugin.learning.team_value import TeamValue
from unsr_plugin.models import mixers
from unsr_plugin.models.agent import NO_ACTION, Agent, build_agent
from unsr_plugin.models.backends.attention import Attention
from unsr_plugin.running.keeper import Episode
from unsr_plugin.standalone.evaluate import Trial

PAGE = Path(__file__).with_name("episode.html")


def _rounded(values: Tensor | np.ndarray) -> list:
    return np.asarray(values, float).round(4).tolist()


def _slot_names(layout: EntityLayout, agent: int) -> list[str]:
    names = ["memory", "self"]
    for segment in layout.entities:
        if segment.kind == "ally" and segment.count == layout.n_agents - 1:
            names += [f"agent {i}" for i in range(layout.n_agents) if i != agent]
        else:
            noun = "enemy" if segment.name == "enemies" else segment.name
            names += [f"{noun} {j}" for j in range(segment.count)]
    return names


def _action_names(layout: EntityLayout, basic: list[str], obs: Tensor) -> list[str]:
    count, targets = layout.n_actions - layout.n_targeted, layout.targets
    names = [*basic, *(f"action {a}" for a in range(len(basic), count))][:count]
    if not targets:
        return names
    heals = targets.healer_column is not None and bool(obs[targets.healer_column])
    verb = "heal agent" if heals else "attack enemy" if basic else f"choose {targets.segment}"
    return names + [f"{verb} {j}" for j in range(layout.n_targeted)]


def _credit(mixer: TeamValue, qs: Tensor, state: Tensor, query: Any, alive: Tensor) -> Tensor:
    """[1 + heads, agents]: each agent's share of dQ_tot/dQ, then each head's attention."""
    with torch.enable_grad():
        given = [qs.clone().requires_grad_(), state, *[query, alive] * mixer.takes_queries]
        (slopes,) = torch.autograd.grad(mixer.network(*given).sum(), given[0])
    slopes = (slopes * alive)[0]
    shares = [slopes / slopes.sum().clamp(min=1e-12)]
    if isinstance(mixer.network, mixers.AttentionMixer):
        shares.append(mixer.network.attention(state, query, alive)[0, 0])
    return torch.cat(shares)


@torch.no_grad()
def replay(agent: Agent, mixer: TeamValue | None, episode: Episode) -> list[dict[str, Any]]:
    """The networks' own numbers at each step. `agent` must use the dense back end."""
    seen: list[tuple[Tensor, Tensor]] = []

    def note(module: Any, given: tuple[Tensor, Tensor]) -> None:
        seen.append((module.weights(*given), given[1][:, 0, 0] == 0))

    for module in agent.modules():
        if isinstance(module, Attention):
            module.register_forward_pre_hook(note)
    blocks, memory, steps = agent.settings.blocks, None, []
    actions = episode["actions"][..., 0]
    for t in range(len(actions) - 1):
        seen.clear()
        last = actions[t - 1] if t else torch.full_like(actions[0], NO_ACTION)
        percept = agent.perceive(episode["obs"][t, None, None], last[None, None])
        output = agent(percept, memory, query=bool(mixer and mixer.takes_queries))
        memory, available = output.memory, episode["avail_actions"][t]
        step = {
            "alive": percept.active[0, 0].tolist(),
            "q": _rounded(output.q[0, 0]),
            "available": available.int().tolist(),
            "actions": actions[t].tolist(),
            "reward": round(float(episode["reward"][t]), 4),
        }
        if seen:  # [agents, blocks, heads, from memory or self, slots]
            step["attention"] = _rounded(torch.stack([w[:, :, :2] for w, _ in seen[:blocks]], 1))
            step["visible"] = seen[0][1].int().tolist()
        if mixer:
            qs = output.q.gather(-1, actions[t, None, None, :, None])[..., 0]
            state = episode["state"][t, None, None]
            step["credit"] = _rounded(_credit(mixer, qs, state, output.query, percept.active))
        steps.append(step)
    return steps


def explain(path: Path, updates: Mapping[str, str], out: Path) -> None:
    trial = Trial.open(path, updates)
    (played,), layout = trial.play(1), trial.facts.layout
    settings = trial.controller.agent.settings.model_copy(update={"attention_backend": "dense"})
    agent = build_agent(layout, settings)
    trial.saved.load_policy_into(agent)
    mixer = None
    # A mixer belongs to the map that it was trained on, and a host's to that host.
    if layout == trial.saved.layout and trial.config["mixer"] != "qatten":
        mixer = TeamValue(layout, agent.query_width, trial.config)
        trial.saved.load_into(mixer.network, "mixer")
    steps, scene = replay(agent, mixer, played.episode), scene_of(trial.env, layout)
    if scene.units:
        for step, state in zip(steps, played.episode["state"]):
            step["units"] = _rounded(state[torch.tensor(scene.units)])
    first = played.episode["obs"][0]
    data = {
        "title": f"{trial.config['name']} on {map_of(trial.config)}",
        "stats": played.stats,
        "slots": [_slot_names(layout, i) for i in range(layout.n_agents)],
        "actionNames": [_action_names(layout, scene.basic_actions, obs) for obs in first],
        "steps": steps,
    }
    text = json.dumps(data, separators=(",", ":")).replace(
        "<", "\\u003c"
    )  # no name can end the script
    out.parent.mkdir(parents=True, exist_ok=True)
    out.write_text(PAGE.read_text(encoding="utf-8").replace("EPISODE_DATA", text), encoding="utf-8")
