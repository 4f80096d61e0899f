"""A cooperative task that needs memory, with switches that make it misbehave."""

import os
import time

import numpy as np

AGENTS, DOORS, STEPS = 2, 3, 4


class Cue:
    """The agents are told a door at the first step only. At the last, both must choose it."""

    episode_limit = STEPS

    def __init__(self, map_name="cue", seed=None, fail_at=0, nan_at=0, diary="", pause=0):
        self.n_agents, self.fail_at, self.nan_at, self.diary = AGENTS, fail_at, nan_at, diary
        self.total_steps, self.pause = 0, pause
        self.reseed(seed)

    def reseed(self, seed):
        self.rng = np.random.default_rng(seed)

    def entity_layout(self):
        return {
            "segments": [
                {"name": "own", "kind": "self", "width": 1 + DOORS},
                {"name": "doors", "kind": "other", "count": DOORS, "width": DOORS},
            ],
            "targets": {"first_action": 1, "segment": "doors"},
        }

    def get_env_info(self):
        return {
            "obs_shape": 1 + DOORS + DOORS * DOORS,
            "state_shape": STEPS + 1,
            "n_agents": AGENTS,
            "n_actions": 1 + DOORS,
            "episode_limit": STEPS,
        }

    def reset(self):
        self.t, self.door = 0, self.rng.integers(DOORS)
        if self.diary:
            with open(self.diary, "a") as file:
                print(os.getpid(), self.rng.random(), np.random.random(), file=file)

    def step(self, actions):
        self.t, self.total_steps = self.t + 1, self.total_steps + 1
        time.sleep(self.pause)
        if self.total_steps == self.fail_at:
            raise RuntimeError("the door is stuck")
        won = self.t == STEPS and all(int(action) == 1 + self.door for action in actions)
        reward = np.nan if 0 < self.nan_at <= self.total_steps else float(won)
        return reward, self.t == STEPS, {"battle_won": won}

    def get_obs(self):
        cue = (np.arange(DOORS) == self.door) * (self.t == 0)
        obs = np.concatenate([[self.t / STEPS], cue, np.eye(DOORS).ravel()])
        return np.tile(obs, (AGENTS, 1)).astype(np.float32)

    def get_state(self):
        return np.eye(STEPS + 1, dtype=np.float32)[self.t]

    def get_avail_actions(self):
        choosing = self.t == STEPS - 1
        return np.array([[not choosing] + [choosing] * DOORS] * AGENTS, int)

    def get_stats(self):
        return {}

    def close(self):
        pass
