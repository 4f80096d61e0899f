"""SMAX, from JaxMARL, with its state and reward scaled so that value learning works."""

from __future__ import annotations

import io
import os
import sys
from importlib.metadata import version
from typing import Any
from unittest import mock

import numpy as np

from unsr_plugin.envs.adapter import Adapter
from unsr_plugin.envs.batch import Outcome, Snapshot
from unsr_plugin.envs.scene import Scene
from unsr_plugin.errors import unknown
from unsr_plugin.layout import EntityLayout, Targets, end_to_end

# A step is far too small to share among threads, and the GPU is torch's.
os.environ.setdefault("JAX_PLATFORMS", "cpu")
os.environ.setdefault("PJRT_NPROC", "1")

# Importing jaxmarl prints, and resets both streams, which would end sacred's capture of them.
with mock.patch.multiple(sys, stdout=io.StringIO(), __stdout__=io.StringIO(), stderr=sys.stderr):
    import jax

    jax.config.update("jax_cpu_enable_async_dispatch", False)  # before jaxmarl makes any array

    import jax.numpy as jnp
    from jaxmarl.environments.smax import HeuristicEnemySMAX
    from jaxmarl.environments.smax.smax_env import MAP_NAME_TO_SCENARIO

ATTACK_MODES = ("closest", "random")


class Smax(Adapter):
    """One battle, with PyMARL's interface. The defaults are in `configs/envs/smax.yaml`."""

    def __init__(
        self,
        map_name: str,
        continuing_episode: bool,
        reward_scale: float,
        max_steps: int,
        see_enemy_actions: bool,
        walls_cause_death: bool,
        attack_mode: str,
        seed: int | None = None,
    ) -> None:
        if map_name not in MAP_NAME_TO_SCENARIO:
            raise unknown("map", map_name, MAP_NAME_TO_SCENARIO)
        if attack_mode not in ATTACK_MODES:
            raise unknown("attack_mode", attack_mode, ATTACK_MODES)
        self.game = HeuristicEnemySMAX(
            scenario=MAP_NAME_TO_SCENARIO[map_name],
            max_steps=max_steps,
            see_enemy_actions=see_enemy_actions,
            walls_cause_death=walls_cause_death,
            attack_mode=attack_mode,
        )
        self.continuing_episode, self.reward_scale = continuing_episode, reward_scale
        self.n_agents, self.n_actions = self.game.num_allies, self.game.num_ally_actions
        self.obs_size = self.game.obs_size
        self.state_size = len(self.game.all_agents) * len(self.game.own_features)
        self.episode_limit = max_steps + 1  # SMAX looks at the clock before it advances it
        self.version = f"jaxmarl {version('jaxmarl')}"
        self._seeds = np.random.default_rng(seed)
        self._battle = self.make_batch(1)

    def make_batch(self, size: int) -> SmaxBatch:
        return SmaxBatch(self, size)

    def entity_layout(self) -> EntityLayout:
        width = len(self.game.unit_features)
        segments = end_to_end(
            [
                ("allies", "ally", self.n_agents - 1, width),
                ("enemies", "other", self.game.num_enemies, width),
                ("own", "self", 1, len(self.game.own_features)),
            ]
        )
        targets = Targets(self.game.num_movement_actions, "enemies")
        return EntityLayout.of_env(
            self.get_env_info(), segments, ("own",), targets, segments[-1].width
        )

    def scene(self) -> Scene:
        starts = range(0, self.state_size, len(self.game.own_features))
        return Scene(
            ["north", "east", "south", "west", "stop"], [(at, at + 1, at + 2) for at in starts]
        )

    def reset(self) -> None:
        self._show(self._battle.reset(int(self._seeds.integers(2**31)), 1))

    def step(self, actions: Any) -> tuple[float, bool, dict[str, Any]]:
        chosen = np.array([[int(action) for action in actions]])
        snapshot, outcome = self._battle.step(chosen, np.zeros(1, int))
        self._show(snapshot)
        return float(outcome.reward[0]), bool(outcome.done[0]), outcome.infos[0]

    def _show(self, snapshot: Snapshot) -> None:
        obs, state, available = (part[0] for part in snapshot)
        self.now = Snapshot(obs, state, available.astype(int))


class SmaxBatch:
    """An `EnvBatch` whose step is one compiled call."""

    def __init__(self, env: Smax, size: int) -> None:
        self.env, self.game, self.size = env, env.game, size
        self._actions = np.zeros((size, env.n_agents), np.int32)
        self._start, self._advance = jax.jit(self._start_all), jax.jit(jax.vmap(self._advance_one))

    def _joined(self, obs: dict[str, Any], battle: Any) -> Any:
        """A snapshot as one vector: taking an array out of JAX costs more than filling it."""
        game, units = self.game, battle.state
        # Raw positions, an unbounded cooldown and the ids in SMAX's own state swamp the rest.
        state = jnp.column_stack(
            [
                units.unit_health / game.unit_type_health[units.unit_types],
                units.unit_positions / jnp.array([game.map_width, game.map_height]),
                jnp.clip(
                    units.unit_weapon_cooldowns / game.unit_type_weapon_cooldowns[units.unit_types],
                    0,
                    1,
                ),
                jax.nn.one_hot(units.unit_types, game.unit_type_bits),
            ]
        )
        available = game.get_avail_actions(battle)
        parts = [obs[agent] for agent in game.agents]
        parts += [(state * units.unit_alive[:, None]).ravel()]
        return jnp.concatenate(parts + [available[agent] for agent in game.agents])

    def _snapshot(self, rows: np.ndarray) -> Snapshot:
        env, shape = self.env, (len(rows), self.env.n_agents, -1)
        state_start = env.n_agents * env.obs_size
        state_stop = state_start + env.state_size
        obs, state, available = (
            rows[:, :state_start],
            rows[:, state_start:state_stop],
            rows[:, state_stop:],
        )
        return Snapshot(obs.reshape(shape), state, available.reshape(shape))

    def _start_all(self, seed: Any) -> Any:
        def start_one(key: Any) -> Any:
            key, first = jax.random.split(key)
            obs, battle = self.game.reset(first)
            return (key, battle), self._joined(obs, battle)

        carry, snapshot = jax.vmap(start_one)(jax.random.split(jax.random.PRNGKey(seed), self.size))
        # With the types that a step leaves, or the second step would compile all over again.
        later = jax.eval_shape(jax.vmap(self._advance_one), carry, self._actions)[0]
        return jax.tree.map(lambda now, then: now.astype(then.dtype), carry, later), snapshot

    def _advance_one(self, carry: Any, actions: Any) -> Any:
        game, (key, now) = self.game, jax.random.split(carry[0])
        obs, battle, rewards, dones, _ = game.step_env(
            now, carry[1], dict(zip(game.agents, actions))
        )
        alive, n = battle.state.unit_alive, self.env.n_agents
        reward = rewards[game.agents[0]] * self.env.reward_scale
        ending = [reward, dones["__all__"], alive[:n].sum(), alive[n:].sum()]
        carry = jax.tree.map(lambda leaf: leaf.astype(leaf.dtype), (key, battle))  # no weak types
        return carry, jnp.append(jnp.array(ending, jnp.float32), self._joined(obs, battle))

    def reset(self, seed: int, count: int) -> Snapshot:
        self._carry, snapshot = self._start(np.uint32(seed))
        return self._snapshot(np.array(snapshot)[:count])

    def step(self, actions: np.ndarray, running: np.ndarray) -> tuple[Snapshot, Outcome]:
        self._actions[running] = actions
        self._carry, joined = self._advance(self._carry, self._actions)
        rows = np.asarray(joined).take(running, 0)
        infos = [self._info(*alive) if done else {} for done, *alive in rows[:, 1:4].tolist()]
        outcome = Outcome(rows[:, 0], rows[:, 1] > 0, infos)
        return self._snapshot(rows[:, 4:]), outcome

    def _info(self, allies: float, enemies: float) -> dict[str, Any]:
        info = {
            "battle_won": bool(allies and not enemies),
            "dead_allies": self.env.n_agents - int(allies),
            "dead_enemies": self.game.num_enemies - int(enemies),
        }
        if self.env.continuing_episode:
            info["episode_limit"] = bool(allies and enemies)
        return info

    def close(self) -> None:
        pass
