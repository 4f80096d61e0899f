"""An `EnvBatch` of envs that each run in a process of their own."""

from __future__ import annotations

import multiprocessing
from multiprocessing.connection import Connection
from typing import Any, Callable, Iterable

import numpy as np

from unsr_plugin.envs.batch import Outcome, Snapshot


def _serve(connection: Connection, make_env: Callable[[], Any]) -> None:
    env = make_env()
    while True:
        command, argument = connection.recv()
        if command == "close":
            env.close()
            return
        if command == "save_replay":
            connection.send(env.save_replay())
            continue
        if command == "reset":
            getattr(env, "reseed", lambda _: None)(argument)
            env.reset()
        result = env.step(argument) if command == "step" else None
        seen = (env.get_obs(), env.get_state(), env.get_avail_actions())
        connection.send(([np.asarray(part, np.float32) for part in seen], result))


class EnvProcesses:
    def __init__(self, make_env: Callable[[], Any], size: int) -> None:
        self.size = size
        self._connections: list[Connection] = []
        context = multiprocessing.get_context("fork")  # an env need not be picklable
        for _ in range(size):
            ours, theirs = context.Pipe()
            context.Process(target=_serve, args=(theirs, make_env), daemon=True).start()
            self._connections.append(ours)

    def _ask(self, command: str, arguments: Iterable[tuple[int, Any]]) -> list[Any]:
        asked = []
        for index, argument in arguments:
            asked.append(self._connections[index])
            asked[-1].send((command, argument))
        return [connection.recv() for connection in asked]

    def reset(self, seed: int, count: int) -> Snapshot:
        seeds = np.random.default_rng(seed).integers(2**31, size=count).tolist()
        seen, _ = zip(*self._ask("reset", enumerate(seeds)))
        return Snapshot(*map(np.stack, zip(*seen)))

    def step(self, actions: np.ndarray, running: np.ndarray) -> tuple[Snapshot, Outcome]:
        seen, results = zip(*self._ask("step", zip(running, actions.tolist())))
        rewards, dones, infos = zip(*results)
        outcome = Outcome(np.array(rewards, float), np.array(dones, bool), list(infos))
        return Snapshot(*map(np.stack, zip(*seen))), outcome

    def save_replay(self) -> None:
        self._ask("save_replay", [(0, None)])

    def close(self) -> None:
        for connection in self._connections:
            connection.send(("close", None))
