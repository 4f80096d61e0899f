"""Small layouts, networks and batches."""

import torch

from unsr_plugin import config as configs
from unsr_plugin.envs.smac import smac_layout
from unsr_plugin.learning.contract import Metrics
from unsr_plugin.learning.controller import Controller
from unsr_plugin.learning.episodes import Episodes
from unsr_plugin.learning.learner import Learner
from unsr_plugin.settings import AgentSettings

FAMILY = configs.names(configs.SHIPPED / "algs")
TRANSFORMERS = [name for name in FAMILY if configs.algorithm(name)["encoder"] == "transformer"]


def layout(agents=3, enemies=4, healers=False, enemy_width=5):
    info = {
        "obs_shape": 4 + enemies * enemy_width + (agents - 1) * 6 + 2,
        "state_shape": 11,
        "n_agents": agents,
        "n_actions": 6 + enemies,
    }
    sizes = (4, (enemies, enemy_width), (agents - 1, 6), 2)
    return smac_layout(info, *sizes, healer_feature=1 if healers else None)


def config(name="unsr", **changes):
    env = {"env": "sc2", "env_args": {"map_name": "toy"}}
    return configs.merge(configs.defaults(), configs.algorithm(name), env, changes)


def learner(name="unsr", on=None, seed=0, **changes):
    """The learner, with its controller as `.controller` and its metrics as `.logger`."""
    torch.manual_seed(seed)
    settings = config(name, **changes)
    controller = Controller(on or layout(), AgentSettings.read(settings))
    built = Learner(controller, Metrics(), settings)
    built.controller = controller
    return built


def batch(on=None, lengths=(5, 3, 4, 1), truncated=(1,), seed=0, padding=0, seen=0.6):
    """Random episodes in a host's format, in which entities hide and agents die."""
    on, rng = on or layout(), torch.Generator().manual_seed(seed)
    lengths = torch.tensor(lengths)
    size, slots = len(lengths), int(lengths.max()) + 1 + padding
    shape, time = (size, slots, on.n_agents), torch.arange(slots)

    def chance(p, *shape):
        return torch.rand(*shape, generator=rng) < p

    obs = torch.randn(*shape, on.obs_size, generator=rng)
    for s in on.entities:
        obs[..., s.offset : s.stop] *= chance(seen, *shape, s.count).repeat_interleave(s.width, -1)
    if on.targets and on.targets.healer_column:
        obs[..., on.targets.healer_column] = chance(0.5, size, 1, on.n_agents).float()
    obs *= chance(0.9, *shape).cumprod(1)[..., None]
    available = chance(0.6, *shape, on.n_actions)
    available[..., 1] = True
    filled = time <= lengths[:, None]
    terminated = time == lengths[:, None] - 1
    terminated[[row for row in truncated if row < size]] = False
    columns = {
        "obs": obs,
        "state": torch.randn(size, slots, on.state_size, generator=rng),
        "avail_actions": available.int(),
        "actions": (torch.rand(available.shape, generator=rng) * available).argmax(-1)[..., None],
        "reward": torch.randn(size, slots, 1, generator=rng),
        "terminated": terminated[..., None].byte(),
        "filled": torch.ones(size, slots, 1, dtype=torch.long),
    }
    return {k: v * filled.view(size, slots, *[1] * (v.dim() - 2)) for k, v in columns.items()}


def unroll(agent, data):
    """The agent's output on whole episodes, and who was active."""
    episodes = Episodes.from_batch(data)
    percept = agent.perceive(episodes.obs, episodes.last_actions, data["filled"][..., 0].T.bool())
    return agent(percept, query=agent.query_width is not None), percept.active


def gradient(trained):
    return torch.cat([parameter.grad.flatten() for parameter in trained.parameters])


def weights(module):
    return torch.cat([parameter.detach().flatten() for parameter in module.parameters()])
