"""Small real updates, with which `unsr doctor` tries the device and the game."""

from __future__ import annotations

import math
from functools import partial
from typing import Any, Callable, Mapping

import numpy as np
import torch
from torch import Tensor

from unsr_plugin.envs.probe import EnvFacts
from unsr_plugin.layout import EntityLayout, end_to_end
from unsr_plugin.learning.contract import Metrics
from unsr_plugin.learning.controller import Controller
from unsr_plugin.learning.learner import Learner
from unsr_plugin.running.supervisor import supervised
from unsr_plugin.settings import AgentSettings
from unsr_plugin.standalone.processes import EnvProcesses
from unsr_plugin.standalone.replay import as_batch
from unsr_plugin.standalone.runner import Runner


def _learner(
    layout: EntityLayout, config: Mapping[str, Any], device: torch.device
) -> tuple[Controller, Learner, Metrics]:
    torch.manual_seed(0)
    controller, metrics = Controller(layout, AgentSettings.read(config)), Metrics()
    learner = Learner(controller, metrics, {**config, "minibatches": 1})
    if device.type == "cuda":
        learner.cuda()
    return controller, learner, metrics


def _random_episode(layout: EntityLayout, steps: int) -> dict[str, Tensor]:
    agents = (steps + 1, layout.n_agents)
    rows = torch.randn(*agents, layout.obs_size // 4, 4)
    return {
        "obs": (rows * (torch.rand(*rows.shape[:-1], 1) < 0.7)).flatten(-2),  # some unseen or dead
        "state": torch.randn(steps + 1, layout.state_size),
        "avail_actions": torch.ones(*agents, layout.n_actions, dtype=torch.bool),
        "actions": torch.randint(layout.n_actions, (*agents, 1)),
        "reward": torch.randn(steps + 1, 1),
        "terminated": (torch.arange(steps + 1) == steps - 1)[:, None],
    }


def gradient_gap(config: Mapping[str, Any], device: torch.device) -> float:
    """The distance between one update's gradient there and on the CPU, relative to its size."""
    parts: Any = [("own", "self", 1, 4), ("allies", "ally", 3, 4), ("enemies", "other", 5, 4)]
    layout = EntityLayout(end_to_end(parts), 36, 20, n_agents=4, n_actions=7, life_signs=("own",))
    torch.manual_seed(0)
    episodes = [_random_episode(layout, steps) for steps in range(5, 13)]
    gradients = []
    for place in (torch.device("cpu"), device):
        _, learner, _ = _learner(layout, config, place)
        learner.train(as_batch(episodes, place), 0, 0)
        gradients.append(torch.cat([p.grad.flatten().cpu() for p in learner.parameters]))  # type: ignore[union-attr]
    return float((gradients[0] - gradients[1]).norm() / gradients[0].norm())


def play_and_update(
    config: Mapping[str, Any], factory: Callable[..., Any], facts: EnvFacts, device: torch.device
) -> str:
    with supervised() as supervisor:
        env_args = {**config["env_args"], "seed": 0}
        envs = EnvProcesses(
            partial(supervisor.workers.make_env, factory, facts.layout, **env_args), 1
        )
        controller, learner, metrics = _learner(facts.layout, config, device)
        (played,) = Runner(envs, controller, facts.info["episode_limit"]).play(
            1, 0.5, np.random.default_rng(0)
        )
        envs.close()
    learner.train(as_batch([played.episode], device), 0, 0)
    assert math.isfinite(metrics["loss_td"])
    steps, loss = played.stats["ep_length"], metrics["loss_td"]
    return f"played {steps} steps and made one update on {device}, with a loss of {loss:.3g}"
