"""Checks of the real env classes. Each prints how many cases it met."""

import json
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest

from unsr_plugin import resolving
from unsr_plugin.envs import make_env, probe, smac
from unsr_plugin.envs.scene import scene_of
from unsr_plugin.envs.watched import WatchedEnv
from unsr_plugin.errors import UnsrError
from unsr_plugin.running.workers import seed_everything

PYMARL2_ONLY = ("1o_10b_vs_1r", "1o_2r_vs_4r", "bane_vs_hM")


def build(family, map_name, seed=0, **env_args):
    config = resolving.resolve("unsr", family, {"env_args.map_name": map_name})
    env_args = {**config["env_args"], **env_args, "seed": seed}
    return make_env(family, **env_args)


def layouts(family):
    lines = (Path(__file__).parents[1] / "data/layouts.jsonl").read_text().splitlines()
    rows = [
        row
        for row in map(json.loads, lines)
        if row["env"] == family and row["map"] not in PYMARL2_ONLY
    ]
    for row in rows:
        env = build(family, row["map"], **row.get("env_args", {}))
        if family == "sc2" and row["segments"][-1][0] == "timestep":
            with pytest.raises(UnsrError, match="obs_timestep_number"):
                probe.find_layout(env, {})
            continue
        layout = probe.find_layout(env, {})
        found = [[s.name, s.offset, s.count, s.width] for s in layout.segments]
        assert (layout.obs_size, found) == (row["obs_size"], row["segments"]), row
    return len(rows)


def truth(env, agent, action):
    """The agent's position and that of the unit which the env would really hit, or None."""
    if game := smac.starcraft(env):
        tag = game.get_agent_action(agent, action).action_raw.unit_command.target_unit_tag
        (target,) = (u for u in [*game.agents.values(), *game.enemies.values()] if u.tag == tag)
        return [np.array([unit.pos.x, unit.pos.y]) for unit in (game.agents[agent], target)]
    if game := smac.lite(env):
        return game.agents[agent].pos, game._SMACliteEnv__get_command(
            game.agents[agent], action
        ).target.pos
    units, game = env._battle._carry[1].state, env.game
    positions = np.asarray(units.unit_positions[0])
    return positions[agent], positions[game.num_allies + action - game.num_movement_actions]


def targets(family, map_name):
    env = build(family, map_name)
    smac.seed_teams(env, 0)
    layout, rng, counts = probe.find_layout(env, {}), np.random.default_rng(0), [0, 0]
    first, healer_column = layout.targets.first_action, layout.targets.healer_column
    east, offsets = (1, slice(1, 3)) if family == "smax" else (4, slice(2, 4))
    units, done = np.array(scene_of(env, layout).units), True
    for step in range(600):  # a SMACv2 team may have no healer
        if step >= 60 and (counts[1] or healer_column is None):
            break
        if done:
            env.reset()
        available, scene = np.array(env.get_avail_actions()), env.get_state()[units]
        for agent, obs in enumerate(env.get_obs()):
            rows = {
                s.name: obs[s.offset : s.stop].reshape(s.count, s.width) for s in layout.segments
            }
            assert np.array_equal(np.concatenate([part.ravel() for part in rows.values()]), obs)
            assert any(rows[name].any() for name in layout.life_signs) == (scene[agent, 0] > 0)
            heals = healer_column is not None and bool(obs[healer_column])
            for j in np.flatnonzero(available[agent, first:]):
                row = rows["allies"][j - (j > agent)] if heals else rows["enemies"][j]
                here, there = truth(env, agent, int(first + j))
                if row.any():  # SMACv2 hides some targets
                    drawn = scene[j if heals else layout.n_agents + j, 1:] - scene[agent, 1:]
                    for offset in (row[offsets], drawn):
                        np.testing.assert_allclose(
                            *(v / np.linalg.norm(v) for v in (offset, there - here)), atol=1e-2
                        )
                    counts[heals] += 1
        wishes = rng.random(available.shape) + 0.6 * (np.arange(layout.n_actions) == east)
        done = env.step((wishes * available).argmax(1).tolist())[1]
    env.close()
    assert counts[1] or healer_column is None
    return sum(counts)


def teams(family):
    def starts(seed):
        seed_everything(seed)
        env = WatchedEnv(lambda seed: build(family, "zerg_5_vs_5", seed), None, {"seed": seed})
        states = [(env.reset(), env.get_state())[1] for _ in range(3)]
        game, looks = smac.starcraft(env._env), []
        game.get_obs = lambda look=game.get_obs: looks.append(1) or look()
        env.step([1] * 5), env.get_obs(), env.get_obs()
        env.close()
        return np.array(states), len(looks)

    (first, looks), (again, _), (other, _) = starts(1), starts(1), starts(2)
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)
    return looks


if __name__ == "__main__":
    print(globals()[sys.argv[1]](*sys.argv[2:]))
    # SMACv2 starts another game at each reset until one has ended.
    for game in psutil.Process().children():
        game.kill()
