"""The learner: Q-learning on Q_tot, with TD(lambda) targets and double Q."""

from __future__ import annotations

import copy
import math
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Iterator, Mapping, Sequence

import torch
from torch import Tensor, nn

from unsr_plugin import compat, parts, threads
from unsr_plugin.errors import UnsrError
from unsr_plugin.learning import checkpoints
from unsr_plugin.learning.contract import Batch, Logger
from unsr_plugin.learning.controller import Controller
from unsr_plugin.learning.episodes import Episodes
from unsr_plugin.learning.graphs import Graphs
from unsr_plugin.learning.targets import td_lambda
from unsr_plugin.learning.team_value import TeamValue
from unsr_plugin.models.agent import AgentOutput, Percept
from unsr_plugin.settings import OUR_MIXERS, LearnerSettings

METRICS = ("loss_td", "td_error_abs", "q_taken_mean", "target_mean", "grad_norm")
DENSE_SLOTS = 5_000_000  # token slots that a GPU takes at once, which bounds its memory
CHUNK_SLOTS = 2**16  # token slots that a CPU thread takes at once, so that they stay in cache


class Learner:
    """Of its two pairs of networks, the online one plays, or with `average_weights` the target."""

    def __init__(self, controller: Controller, logger: Logger, config: Mapping[str, Any]) -> None:
        self.settings = settings = LearnerSettings.read(config)
        self.layout, self.logger = controller.layout, logger
        self.config = {**config, **dict(settings)}
        self.agent = controller.agent
        self.mixer = TeamValue(self.layout, self.agent.query_width, self.config)
        self.playing = nn.ModuleList([self.agent, self.mixer])
        self.online, self.target = self.playing, copy.deepcopy(self.playing)
        if settings.average_weights:
            self.online, self.target = self.target, self.online
        self.parameters = [p for p in self.online.parameters() if p.requires_grad]
        self.optimiser = self._new_optimiser()
        self.last_target_update = 0  # episodes
        self.last_log = -settings.learner_log_interval  # steps
        # Others' code may not be safe in threads, or in a CUDA graph.
        self._all_ours = settings.mixer in OUR_MIXERS and not parts.is_users(settings.head)
        self._pool: ThreadPoolExecutor | None = None
        self._graphs: Graphs | None = None
        bound_for_gpu = config.get("use_cuda") and torch.cuda.is_available()
        if not bound_for_gpu and self.agent.runs_in_chunks(torch.device("cpu")):
            threads.take_from_torch()  # before the first rollout, whose bits it could change
        if settings.init_from and not config.get("checkpoint_path"):
            self.start_from(checkpoints.Checkpoint(checkpoints.locate(settings.init_from)))

    def train(self, batch: Batch, t_env: int, episode_num: int) -> None:
        settings = self.settings
        workers = threads.take_from_torch() if self.agent.runs_in_chunks(batch["obs"].device) else 1
        minibatches = Episodes.from_batch(batch).split(settings.minibatches)
        metrics = torch.stack([self._gradient_step(part) for part in minibatches]).mean(0)

        # A host that resumes on its own counts episodes from zero again.
        is_due = not 0 <= episode_num - self.last_target_update < settings.target_update_interval
        if is_due and not settings.average_weights:
            self.target.load_state_dict(self.online.state_dict())
            self.last_target_update = episode_num
        if t_env - self.last_log >= settings.learner_log_interval:
            for name, value in zip(METRICS, metrics):
                self.logger.log_stat(name, float(value), t_env)
            self.last_log = t_env
        if self._pool is None and workers > 1 and self._all_ours:
            # Only now, because the first update traces the blocks, which one thread must do alone.
            self._pool = ThreadPoolExecutor(workers)

    def _gradient_step(self, minibatch: Episodes) -> Tensor:
        # Torch makes a weight's autograd node on first use, and two threads that do so at once can
        # deadlock on the GIL. These views make the nodes beforehand, and keep them alive.
        with torch.enable_grad():
            _nodes = [p.view_as(p) for p in self.parameters] if self._pool else None
        results = self._gradients(self._chunks(minibatch))
        gradient, sums = next(results)
        for more_gradient, more_sums in results:  # in a fixed order, whatever the threads did
            gradient, sums = gradient + more_gradient, sums + more_sums
        steps, sums = sums[0], sums[1:]
        gradient = gradient / steps
        norm = gradient.norm()
        if not math.isfinite(norm + sums[0]):
            raise UnsrError(
                "The loss or its gradient is not finite, so the weights were left as they were. "
                "Check the env's observations and rewards, or lower lr."
            )
        gradient *= (self.settings.grad_norm_clip / (norm + 1e-6)).clamp(max=1)
        sizes = [parameter.numel() for parameter in self.parameters]
        for parameter, part in zip(self.parameters, gradient.split(sizes)):
            parameter.grad = part.view_as(parameter)
        self.optimiser.step()
        if self.settings.average_weights:
            self._average()
        return torch.cat([sums / steps, norm[None]])

    @torch.no_grad()
    def _average(self) -> None:
        """Move the targets so that they trail by about `target_update_interval` episodes."""
        s = self.settings
        share = min(1.0, s.batch_size_run / s.minibatches / s.target_update_interval)
        for average, weight in zip(self.target.parameters(), self.online.parameters()):
            average.lerp_(weight, share)
        for kept, statistic in zip(self.target.buffers(), self.online.buffers()):
            kept.copy_(statistic)

    def _gradients(self, chunks: list[Episodes]) -> Iterator[Sequence[Tensor]]:
        if self._graphs:
            return map(self._graphs, chunks)
        return self._pool.map(self._gradient, chunks) if self._pool else map(self._gradient, chunks)

    @torch.enable_grad()
    def _gradient(self, episodes: Episodes) -> tuple[Tensor, Tensor]:
        """The flat gradient of the summed loss; the count of steps and the sums of the metrics."""
        agent, mixer = self.online
        percept = self.agent.perceive(episodes.obs, episodes.last_actions, episodes.needs_value)
        online = agent(percept, query=self.mixer.takes_queries)
        targets = self._targets(episodes, percept, online)
        q_tot = mixer(online, episodes.actions, episodes.state, percept.active)
        q_tot = q_tot.masked_fill(~episodes.played, 0)
        error = q_tot - targets
        loss = 0.5 * error.square().sum()
        gradients = torch.autograd.grad(loss, self.parameters, allow_unused=True)
        flat = [
            (torch.zeros_like(parameter) if gradient is None else gradient).reshape(-1)
            for parameter, gradient in zip(self.parameters, gradients)
        ]
        sums = [episodes.played.sum(), loss, error.abs().sum(), q_tot.sum(), targets.sum()]
        return torch.cat(flat), torch.stack([value.float() for value in sums]).detach()

    @torch.no_grad()
    def _targets(self, episodes: Episodes, percept: Percept, online: AgentOutput) -> Tensor:
        s, (target_agent, target_mixer) = self.settings, self.target
        target = target_agent(percept, query=self.mixer.takes_queries)
        chooser = online if s.double_q else target
        best = chooser.q.masked_fill(episodes.available == 0, -torch.inf).max(-1).indices
        value = target_mixer(target, best, episodes.state, percept.active)
        returns = td_lambda(
            episodes.reward, episodes.terminated, episodes.played, value, s.gamma, s.td_lambda
        )
        if not s.advantage_learning:
            return returns
        taken = target_mixer(target, episodes.actions, episodes.state, percept.active)
        regret = (value - taken).clamp(min=0).masked_fill(~episodes.played, 0)
        return returns - s.advantage_learning * regret

    def _chunks(self, minibatch: Episodes) -> list[Episodes]:
        """Sets of episodes whose gradient is computed in one pass.

        The cut depends on the batch alone, so the number of threads cannot change a result.
        """
        slots = minibatch.actions.numel() * self.agent.tokens_per_view
        on_cpu = self.agent.runs_in_chunks(minibatch.obs.device)
        most_slots, fewest = (CHUNK_SLOTS, self.agent.fewest_chunks) if on_cpu else (DENSE_SLOTS, 1)
        count = max(fewest, 2 ** math.ceil(math.log2(slots / most_slots)))
        return [part.trimmed() if on_cpu else part for part in minibatch.split(count)]

    def _new_optimiser(self) -> torch.optim.Optimizer:
        s = self.settings
        if s.optimizer == "adam":
            return torch.optim.Adam(self.parameters, s.lr, foreach=True)
        return torch.optim.RMSprop(self.parameters, s.lr, s.optim_alpha, s.optim_eps, foreach=True)

    def cuda(self) -> None:
        self.online.cuda()
        self.target.cuda()
        if self._all_ours and compat.CURRENT_TORCH:
            self._graphs = Graphs(
                self._gradient, [*self.online.parameters(), *self.target.parameters()]
            )

    def start_from(self, saved: checkpoints.Checkpoint) -> None:
        """Take over a saved policy, perhaps from another map, and nothing else."""
        saved.load_policy_into(self.agent)
        for networks in (self.online, self.target):
            networks.load_state_dict(self.playing.state_dict())

    def save_models(self, path: str) -> None:
        counters = {"last_target_update": self.last_target_update, "last_log": self.last_log}
        networks = {"target": self.target.state_dict()}
        if self.settings.average_weights:
            networks["online"] = self.online.state_dict()
        states = {
            "agent": self.agent.state_dict(),
            "mixer": self.mixer.network.state_dict(),
            "opt": self.optimiser.state_dict(),
            "learner": {**networks, **counters},
        }
        checkpoints.write(Path(path), states, self.config, self.layout)

    def load_models(self, path: str) -> None:
        """Restore the networks, their targets and the optimiser's moments, but not its settings."""
        saved = checkpoints.Checkpoint(Path(path))
        saved.check_layout(self.layout)
        saved.load_into(self.agent, "agent")
        saved.load_into(self.mixer.network, "mixer")
        state = saved.read("learner")
        self.online.load_state_dict(state.get("online") or self.playing.state_dict())
        self.target.load_state_dict(state["target"])
        self.last_target_update, self.last_log = state["last_target_update"], state["last_log"]
        moments = saved.read("opt")["state"]
        self.optimiser.load_state_dict({**self.optimiser.state_dict(), "state": moments})
