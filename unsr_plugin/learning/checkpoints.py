"""The checkpoint format: one folder for each saved step. docs/records.md describes its files."""

from __future__ import annotations

import dataclasses
import io
import json
import pickle
import zipfile
import zlib
from pathlib import Path
from typing import Any, Mapping

import torch
from torch import Tensor, nn

from unsr_plugin import __version__, compat
from unsr_plugin.config import map_of, migrated
from unsr_plugin.errors import UnsrError
from unsr_plugin.layout import EntityLayout
from unsr_plugin.models.agent import Agent

FORMAT = 2
MANIFEST = "checkpoint.json"


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _plain(inner) for key, inner in value.items()}
    return value.detach().cpu().clone() if isinstance(value, Tensor) else value


def write_tensors(path: Path, state: Mapping[str, Any]) -> None:
    buffer = io.BytesIO()  # torch's own file writer hides the cause of a failed write
    torch.save(_plain(state), buffer)
    path.write_bytes(buffer.getbuffer())


def read_tensors(path: Path) -> Any:
    try:
        with zipfile.ZipFile(path) as archive:  # torch does not compare the checksums
            if archive.testzip():
                raise zipfile.BadZipFile
        return compat.load(path)
    except (OSError, RuntimeError, ValueError, zipfile.BadZipFile, zlib.error, pickle.PickleError):
        raise _damaged(path) from None


def read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, TypeError, ValueError):
        raise _damaged(path) from None


def _damaged(path: Path) -> UnsrError:
    fault = "cannot be read" if path.exists() else "is missing"
    return UnsrError(
        f"The checkpoint is damaged: {path} {fault}. Choose an earlier one with load_step."
    )


def write(
    folder: Path, states: Mapping[str, Any], config: Mapping[str, Any], layout: EntityLayout
) -> None:
    for name, state in states.items():
        write_tensors(folder / f"{name}.th", state)
    manifest = {
        "format": FORMAT,
        "unsr_version": __version__,
        "config": config,
        "layout": dataclasses.asdict(layout),
    }
    (folder / MANIFEST).write_text(json.dumps(manifest, indent=1, default=repr))


def saved_steps(run: Path) -> list[Path]:
    """A run's checkpoints, oldest first."""
    folders = [path for path in run.glob("*") if path.name.isdecimal() and path.is_dir()]
    return sorted(folders, key=lambda path: int(path.name))


def locate(path: Path | str, load_step: int = 0) -> Path:
    """`path` is a run's folder, or one step's. `load_step` picks the nearest; 0 the newest."""
    path = Path(path).expanduser()
    if (path / "agent.th").exists() or (path / MANIFEST).exists():
        return path
    folders = saved_steps(path)
    if not folders:
        fault = "holds no checkpoint" if path.exists() else "does not exist"
        raise UnsrError(
            f"The checkpoint is missing: {path} {fault}. Give a folder such as "
            "results/models/<name>__<suffix>."
        )
    return min(folders, key=lambda f: abs(int(f.name) - load_step)) if load_step else folders[-1]


class Checkpoint:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        manifest = read_json(folder / MANIFEST)
        try:
            if manifest["format"] > FORMAT:
                raise UnsrError(
                    f"The checkpoint {folder} has format {manifest['format']}, which is newer "
                    f"than this version's {FORMAT}. Upgrade UNSR to open it."
                )
            self.config = migrated(manifest["config"])
            self.layout = EntityLayout.from_dict(manifest["layout"])
        except (AttributeError, KeyError, TypeError):
            raise _damaged(folder / MANIFEST) from None

    @property
    def map_name(self) -> str:
        return map_of(self.config)

    def read(self, name: str) -> Any:
        return read_tensors(self.folder / f"{name}.th")

    def check_layout(self, layout: EntityLayout) -> None:
        if layout != self.layout:
            raise UnsrError(
                f"The checkpoint {self.folder} is for another map or other observation flags: "
                f"use env={self.config['env']} and env_args.map_name={self.map_name}, as it did."
            )

    def load_policy_into(self, agent: Agent) -> None:
        """The agent may be for another map, if nothing in it depends on the number of units."""
        if agent.layout != self.layout and (obstacle := self._obstacle(agent)):
            raise UnsrError(
                f"The policy in {self.folder} was trained on {self.map_name}, and cannot play "
                f"this map: {obstacle}."
            )
        self.load_into(agent, "agent")

    def _obstacle(self, agent: Agent) -> str | None:
        def features(layout: EntityLayout) -> str:
            widths = [f"{s.width} for each of its {s.name}" for s in layout.entities]
            basic = layout.n_actions - layout.n_targeted
            return ", ".join(
                [f"{layout.own_width} own features", *widths, f"{basic} basic actions"]
            )

        remedy = "which ties it to its map's units. Train with --config=unsr_plus"
        if self.config["encoder"] == "gru":
            return f"a GRU reads the flat observation, {remedy}"
        if self.config["head"] == "flat":
            return f"head=flat flattens the entities, {remedy}"
        if self.config["obs_last_action"] or self.config["obs_agent_id"]:
            return f"it reads its last action or its id, {remedy}"
        if features(agent.layout) != features(self.layout):
            return f"it knows {features(self.layout)}, but here there are {features(agent.layout)}"
        return None

    def load_into(self, module: nn.Module, name: str) -> None:
        state, wanted = self.read(name), module.state_dict()
        for key in sorted({*state, *wanted}):
            if key not in state or key not in wanted or state[key].shape != wanted[key].shape:
                raise UnsrError(
                    f"The {name} in {self.folder} differs from this run's at {key}: use the "
                    f"settings that it was trained with, which are in its {MANIFEST}."
                )
        module.load_state_dict(state)
