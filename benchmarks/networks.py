"""Times one algorithm's update and acting, in a process of its own, and prints JSON.

    python -m benchmarks.networks CONFIG WORKLOAD [KEY=VALUE...] [--peer CHECKOUT]

With --peer, CONFIG is that host's own. Otherwise it is ours, acting through the epsilon-greedy
selector of --selector's host, as the peers do.
"""

from __future__ import annotations

import argparse
import contextlib
import ctypes
import json
import logging
import statistics
import sys
import time
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace
from typing import Any, Callable

import torch

from benchmarks import workloads
from unsr_plugin import config as configs
from unsr_plugin import resolving
from unsr_plugin.layout import EntityLayout

ENVS = 8
QUIET = SimpleNamespace(log_stat=lambda *_: None, console_logger=logging.getLogger("peer"))


class Greedy:
    def select_action(self, q: torch.Tensor, available: torch.Tensor, *_: Any, **__: Any) -> Any:
        return q.masked_fill(available == 0, -torch.inf).argmax(-1)


def ours(name: str, layout: EntityLayout, updates: dict[str, str], host: Path | None) -> tuple:
    from unsr_plugin.learning.controller import Controller
    from unsr_plugin.learning.learner import Learner
    from unsr_plugin.settings import AgentSettings

    config = resolving.resolve(name, "sc2", {"minibatches": "1", **updates})
    selector: Any = Greedy()
    if host:
        sys.path.insert(0, str(host / "src"))
        selectors = import_module("components.action_selectors").REGISTRY
        selector = selectors["epsilon_greedy"](SimpleNamespace(**config))
    controller = Controller(layout, AgentSettings.read(config), selector)
    return controller, Learner(controller, QUIET, config)


def peer(name: str, layout: EntityLayout, checkout: Path, device: str) -> tuple:
    sys.path.insert(0, str(checkout / "src"))
    files = ("default.yaml", "envs/sc2.yaml", f"algs/{name}.yaml")
    config = configs.merge(*(configs.read_yaml(checkout / "src/config" / file) for file in files))
    move, enemies, allies, own = layout.segments
    config.update(
        n_agents=layout.n_agents,
        n_actions=layout.n_actions,
        n_enemies=enemies.count,
        n_allies=allies.count,
        state_shape=layout.state_size,
        obs_component=[move.width, *((s.count, s.width) for s in (enemies, allies)), own.width],
        output_normal_actions=workloads.UNTARGETED,
        map_type="other" if layout.targets.healer_column is None else "MMM",
        use_cuda=device == "cuda",
        device=device,
    )
    args = SimpleNamespace(**config)
    scheme = {"obs": {"vshape": layout.obs_size}, "actions_onehot": {"vshape": (layout.n_actions,)}}
    controller = import_module("controllers").REGISTRY[args.mac](scheme, {}, args)
    return controller, import_module("learners").REGISTRY[args.learner](
        controller, scheme, QUIET, args
    )


def median_seconds(work: Callable[[int], Any], repeats: int) -> float:
    """The first call is a warm-up."""
    seconds = []
    for repeat in range(repeats + 1):
        started = time.perf_counter()
        work(repeat)
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        seconds.append(time.perf_counter() - started)
    return statistics.median(seconds[1:])


def peak_megabytes(device: str, reset: bool = False) -> float:
    if device == "cuda":
        if reset:
            torch.cuda.reset_peak_memory_stats()
        return torch.cuda.max_memory_allocated() / 2**20
    if reset:
        ctypes.CDLL(None).malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return int(status["VmHWM"].split()[0]) / 1024


def measure(options: argparse.Namespace) -> dict[str, float]:
    torch.set_num_threads(options.threads)
    battles, device = workloads.load(options.workload), options.device
    if options.peer:
        controller, learner = peer(options.config, battles.layout, options.peer, device)
    else:
        updates = configs.parse_updates(options.updates)
        controller, learner = ours(options.config, battles.layout, updates, options.selector)
    if device == "cuda":
        learner.cuda()
    short = {key: column[:, :4] for key, column in battles.batch(4, device).items()}
    learner.train(workloads.Batch(short), 0, 0)  # loads the kernels, outside the memory figure
    batches = [battles.batch(options.batch, device, seed) for seed in range(options.repeats + 1)]
    before = peak_megabytes(device, reset=True)
    update = median_seconds(lambda repeat: learner.train(batches[repeat], 0, 0), options.repeats)
    memory = peak_megabytes(device) - before

    rollout, steps = battles.batch(ENVS, device), min(60, int(battles.arrays["lengths"].min()))

    @torch.no_grad()
    def act(_: int) -> None:
        controller.init_hidden(ENVS)
        for t in range(steps):
            controller.select_actions(rollout, t, 0, bs=list(range(ENVS))).cpu()

    acting = median_seconds(act, options.repeats) / steps
    return {"update_s": update, "act_ms": 1e3 * acting, "update_mb": memory}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config")
    parser.add_argument("workload")
    parser.add_argument("updates", nargs="*")
    parser.add_argument("--peer", type=Path)
    parser.add_argument("--selector", type=Path)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--batch", type=int, default=32)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--repeats", type=int, default=3)
    with contextlib.redirect_stdout(sys.stderr):  # the peers print as they go
        result = measure(parser.parse_intermixed_args())
    print(json.dumps(result))


if __name__ == "__main__":
    main()
