"""Saves and restores all of a run: the learner, the loop's counters and the replay."""

from __future__ import annotations

import itertools
import json
import logging
import shutil
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Dict, Iterable, Iterator, Mapping, Protocol

import torch
from torch import Tensor

from unsr_plugin import files
from unsr_plugin.errors import UnsrError
from unsr_plugin.layout import EntityLayout
from unsr_plugin.learning import checkpoints
from unsr_plugin.learning.checkpoints import Checkpoint
from unsr_plugin.learning.contract import Metrics
from unsr_plugin.learning.controller import Controller
from unsr_plugin.learning.learner import Learner
from unsr_plugin.settings import Settings
from unsr_plugin.tracking.recorder import Recorder

Episode = Dict[str, Tensor]  # EPISODE_KEYS, each as [steps played + 1, ...]
EPISODE_KEYS = ("obs", "state", "avail_actions", "actions", "reward", "terminated")

PROGRESS, REPLAY = "progress.json", "replay"
EPISODES_PER_FILE = 32  # so that saving never needs a second copy of the replay in memory

log = logging.getLogger("unsr")


class Replay(Protocol):
    def __iter__(self) -> Iterator[Episode]:
        """Oldest first."""

    def extend(self, episodes: Iterable[Episode]) -> None: ...


@dataclass
class Progress:
    """Where a loop stands between two rollouts."""

    t_env: int = 0
    episode: int = 0
    last_test: int | None = None
    last_log: int = 0
    last_runner_log: int | None = None
    unlogged: list[dict[str, float]] = field(default_factory=list)  # one entry an episode


def _stored_progress(step: Path) -> dict[str, Any]:
    if (step / PROGRESS).exists():
        return checkpoints.read_json(step / PROGRESS)
    # Saved by a host's own loop, which knows only the step.
    return {"counters": {"t_env": int(step.name)}, "run": None, "record": None}


def checkpoint_to_resume(settings: Settings, exact: bool = False) -> Checkpoint | None:
    """With `exact`, pass over a newest checkpoint whose replay was cut off by a kill."""
    if not settings.checkpoint_path:
        return None
    folder = checkpoints.locate(settings.checkpoint_path, settings.load_step)
    if exact and not settings.load_step:
        steps = checkpoints.saved_steps(Path(settings.checkpoint_path).expanduser())
        if steps and (follows := _stored_progress(folder).get("follows")):
            steps.insert(0, Path(follows))
        folder = next((step for step in reversed(steps) if (step / REPLAY).is_dir()), folder)
    return Checkpoint(folder)


def rehearse(config: Mapping[str, Any], layout: EntityLayout, saved: Checkpoint | None) -> None:
    """Build the networks and load the checkpoint, to raise now what a run would raise later."""
    settings = Settings.read(config)
    learner = Learner(Controller(layout, settings), Metrics(), config)
    if not saved:
        return
    # Two maps can share a layout, so that alone does not show that this is the same task.
    # A user's own env file may have moved, with the project or to another machine.
    task = (Path(settings.env).name, settings.map_name)
    if task != (Path(saved.config["env"]).name, saved.map_name):
        raise UnsrError(
            f"The checkpoint {saved.folder} is for another map: {saved.config['env']} "
            f"{saved.map_name}, not {' '.join(task)}. Set env_args.map_name={saved.map_name}."
        )
    if saved.config["optimizer"] != settings.optimizer:
        raise UnsrError(
            f"The checkpoint {saved.folder} holds the state of another optimiser: "
            f"set optimizer={saved.config['optimizer']}."
        )
    learner.load_models(str(saved.folder))


class Keeper:
    def __init__(
        self,
        folder: Path,
        settings: Settings,
        learner: Learner,
        replay: Replay,
        recorder: Recorder,
    ) -> None:
        self.folder, self.settings, self.learner, self.replay = folder, settings, learner, replay
        self.progress, self._recorder, self._last_save = Progress(), recorder, 0

    def resume(self, saved: Checkpoint) -> None:
        self.learner.load_models(str(saved.folder))
        stored = _stored_progress(saved.folder)
        self.progress = Progress(**stored["counters"])
        self._last_save = self.progress.t_env
        has_replay = (saved.folder / REPLAY).is_dir()
        self.replay.extend(_read_replay(saved.folder / REPLAY))
        self._recorder.facts["continues"] = {
            "id": stored["run"],
            "record": stored["record"],
            "checkpoint": str(saved.folder.resolve()),
            "t_env": self.progress.t_env,
            "replay_restored": has_replay,
        }
        self._recorder.flush()
        lacking = "" if has_replay else " It has no replay, so the buffer starts empty."
        log.info("Resuming from %s.%s", saved.folder, lacking)

    def save_if_due(self) -> None:
        if self.progress.t_env - self._last_save >= self.settings.save_model_interval:
            try:
                self.save()
            except UnsrError as error:
                log.warning("%s Training goes on.", error)

    def save(self) -> None:
        if not self.settings.save_model or not self.progress.t_env:
            return
        self._last_save = self.progress.t_env
        step = self.folder / str(self.progress.t_env)
        try:
            self._write(step)
        except OSError as error:
            raise UnsrError(
                f"Cannot save all of {step} ({error.strerror}); earlier checkpoints are whole."
            ) from None

    def _write(self, step: Path) -> None:
        self._recorder.flush()  # a run that resumes from here will not log the earlier points again
        facts = self._recorder.facts
        origin = {"run": facts.get("id"), "record": facts.get("record")}
        if "continues" in facts and not checkpoints.saved_steps(self.folder):
            origin["follows"] = facts["continues"]["checkpoint"]  # in another run's folder
        progress = json.dumps({"counters": asdict(self.progress), **origin})
        if step.exists():  # nothing was learnt since, but a test may have been played
            files.write_text(step / PROGRESS, progress)
        else:
            with files.atomically(step) as draft:
                draft.mkdir(parents=True)
                self.learner.save_models(str(draft))
                (draft / PROGRESS).write_text(progress)
        # The replay follows the weights, so that a kill in between costs only the replay.
        if not (step / REPLAY).exists():
            with files.atomically(step / REPLAY) as draft:
                _write_replay(draft, iter(self.replay))
        for older in checkpoints.saved_steps(self.folder)[:-1]:
            if (older / REPLAY).exists():  # renamed first: half a replay must never look whole
                shutil.rmtree((older / REPLAY).rename(older / f".{REPLAY}.old"))


def _write_replay(folder: Path, episodes: Iterator[Episode]) -> None:
    folder.mkdir()
    count = 0
    while group := list(itertools.islice(episodes, EPISODES_PER_FILE)):
        columns = {key: torch.cat([episode[key] for episode in group]) for key in EPISODE_KEYS}
        slots = [len(episode["obs"]) for episode in group]
        checkpoints.write_tensors(folder / f"{count}.th", {**columns, "slots": slots})
        count += 1
    (folder / "index.json").write_text(json.dumps({"files": count}))


def _read_replay(folder: Path) -> Iterator[Episode]:
    for number in range(
        checkpoints.read_json(folder / "index.json")["files"] if folder.is_dir() else 0
    ):
        columns = checkpoints.read_tensors(folder / f"{number}.th")
        for parts in zip(*(columns[key].split(columns["slots"]) for key in EPISODE_KEYS)):
            yield dict(zip(EPISODE_KEYS, parts))
