"""What can be counted: arithmetic on a CPU, and a GPU's launches and memory without a GPU."""

from __future__ import annotations

import time
import weakref
from typing import Any
from unittest import mock

import numpy as np
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from torch.utils.flop_counter import FlopCounterMode

from benchmarks import networks, workloads
from benchmarks.support import header, row
from benchmarks.updates import LIMIT, PYMARL3, SCORED, timed
from unsr_plugin.learning.episodes import Episodes
from unsr_plugin.models.backends import dense
from unsr_plugin.models.backends.program import scratch
from unsr_plugin.models.kernels import kernel
from unsr_plugin.models.kernels.matmul import product

PASSES = 4  # the target's forward pass, the online one, and a backward pass that is worth two


@kernel
def _multiply(out: np.ndarray, a: np.ndarray, b: np.ndarray, times: int) -> None:
    for _ in range(times):
        product(out, a, b)


def peak_gflops() -> float:
    """A long product that stays in the L1 cache, and so does nothing but multiply and add."""
    out, a, b, times = scratch(48, 32), scratch(48, 100)[:, :100], scratch(100, 32), 20_000
    a[:], b[:] = np.random.random(a.shape), np.random.random(b.shape)
    seconds = []
    for _ in range(10):
        started = time.perf_counter()
        _multiply(out, a, b, times)
        seconds.append(time.perf_counter() - started)
    return 2 * out.size * len(b) * times / min(seconds) / 1e9


def useful_gflop(workload: str, size: int) -> float:
    """Matrix products on visible tokens, not counting what is recomputed."""
    battles = workloads.load(workload)
    _, learner = networks.ours("unsr", battles.layout, {}, None)
    episodes, s = Episodes.from_batch(battles.batch(size, "cpu")), learner.settings
    rows = [
        episodes.obs[..., e.offset : e.stop].unflatten(-1, (e.count, e.width)).any(-1).sum(-1)
        for e in battles.layout.entities
    ]
    tokens = (2 + sum(rows))[episodes.obs.any(-1) & episodes.played[..., None]].double()
    per_token = (
        s.blocks * s.token_dim * (4 * s.token_dim + 2 * s.mlp_dim) + s.token_dim * s.unit_state_dim
    )
    products = per_token * tokens.sum() + s.blocks * 2 * s.token_dim * tokens.square().sum()
    agents = battles.layout.n_agents
    with FlopCounterMode(display=False) as counter:
        alive, z = torch.ones(1, agents, dtype=torch.bool), torch.ones(1, agents, s.unit_state_dim)
        learner.mixer.network(alive.float(), episodes.state[0, :1], z, alive)
    q_head = s.unit_state_dim * (s.unit_state_dim + battles.layout.n_actions) * len(tokens)
    return (
        PASSES
        * float(2 * (products + q_head) + counter.get_total_flops() * episodes.played.sum())
        / 1e9
    )


def arithmetic() -> None:
    peak = peak_gflops()
    header("map", "useful GFLOP", "GFLOP/s", f"share of the peak, {peak:.0f} GFLOP/s")
    for workload, size in SCORED.items():
        work = useful_gflop(workload, size)
        rate = work / timed("unsr", workload, f"--batch={size}")["update_s"]
        row(workload, work, rate, f"{rate / peak:.0%}")


class Watch(TorchDispatchMode):
    """Counts the operators that do work, the values read back, and the bytes alive."""

    def __init__(self) -> None:
        super().__init__()
        self.operators = self.reads = self.alive = self.peak = 0
        self._known: weakref.WeakSet = weakref.WeakSet()

    def __torch_dispatch__(
        self, operator: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if operator is torch.ops.aten._local_scalar_dense.default:
            self.reads += 1
            if args[0].is_meta:
                return 1.0
        result = operator(*args, **(kwargs or {}))
        name = operator.overloadpacket.__name__
        self.operators += not (operator.is_view or name == "_unsafe_view" or "empty" in name)
        self._known.update(x.untyped_storage() for x in tree_leaves(args) if torch.is_tensor(x))
        for storage in (x.untyped_storage() for x in tree_leaves(result) if torch.is_tensor(x)):
            if storage not in self._known:
                self._known.add(storage)
                self._grow(storage.nbytes())
                weakref.finalize(storage, self._grow, -storage.nbytes())
        return result

    def _grow(self, size: int) -> None:
        self.alive += size
        self.peak = max(self.peak, self.alive)


def _watched(learner: Any, batch: workloads.Batch) -> Watch:
    with Watch() as watch, mock.patch("builtins.print"):
        learner.train(batch, 0, 0)
    return watch


def _per_step(label: str, learner: Any) -> None:
    _, short, long = (
        _watched(learner, workloads.load(f"5-5-{n}").batch(4, "cpu")) for n in (4, 20, 30)
    )
    row(label, (long.operators - short.operators) / 10, (long.reads - short.reads) / 10)


def launches() -> None:
    header(
        "dense update, one minibatch", "operators for each time step", "values read back for each"
    )
    layout = workloads.load("5-5-1").layout
    _, learner = networks.ours("unsr", layout, {"attention_backend": "dense"}, None)
    _per_step("`unsr`, activations kept", learner)
    with mock.patch.object(dense, "KEEP_LIMIT", 0):
        _per_step("`unsr`, steps recomputed", learner)
    if PYMARL3:
        with mock.patch("builtins.print"):
            _, updet = networks.peer("updet_qmix", layout, PYMARL3, "cpu")
        _per_step("UPDeT", updet)

    battles = workloads.load(LIMIT)
    _, learner = networks.ours("unsr", battles.layout, {}, None)
    learner.online.to("meta"), learner.target.to("meta")
    learner.parameters = list(learner.online.parameters())
    learner.optimiser = torch.optim.Adam(learner.parameters)
    peak = _watched(learner, battles.batch(32, "meta")).peak
    print(f"\nA default minibatch of {LIMIT}, on the meta device, peaks at {peak / 1e9:.1f} GB.")
