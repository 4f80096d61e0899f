"""Turns a study's entries into commands, having checked every one's settings."""

from __future__ import annotations

import json
import logging
import sys
from contextlib import redirect_stdout
from importlib import import_module
from pathlib import Path
from typing import Any

from unsr_plugin import config as configs
from unsr_plugin import resolving
from unsr_plugin.envs import probe
from unsr_plugin.errors import UnsrError, unknown
from unsr_plugin.hosts import installer, launcher, registry
from unsr_plugin.resolving import Inapplicable
from unsr_plugin.running import resources
from unsr_plugin.running.keeper import rehearse
from unsr_plugin.study.job import Job
from unsr_plugin.study.spec import Entry, Study
from unsr_plugin.tracking import provenance

log = logging.getLogger("unsr")


class Planner:
    def __init__(self, study: Study, folder: Path, host: Path | None) -> None:
        """`folder` is the study file's, from which the paths of config files count."""
        self.study, self.folder, self.host = study, folder, host.resolve() if host else None
        self._sizes: dict[str, int] = {}
        self._codes: dict[str, str] = {}
        if self.host:
            if installer.plan_install(self.host).changes:
                raise UnsrError(f"The host lacks this version's edits: run unsr install {host}.")
            sys.path.insert(0, str(self.host / "src"))
            with redirect_stdout(sys.stderr):
                import_module("run")

    def jobs(self) -> list[Job]:
        """A setting for all configs is left out of those that have no use for it, and noted."""
        jobs: dict[str, Job] = {}
        used: set[str] = set()
        skipped: dict[tuple[str, str], Inapplicable] = {}
        for entry in self.study.entries():
            while True:
                try:
                    job = self._job(entry)
                    break
                except UnsrError as error:
                    if not (isinstance(error, Inapplicable) and error.key in entry.for_all):
                        raise UnsrError(f"{entry}: {error}") from None
                    skipped[error.key, entry.config] = error
                    del entry.updates[error.key]
            used.update(entry.updates)
            jobs.setdefault(job.key, job)  # a seed or a value that is listed twice runs once
        for (key, config), reason in skipped.items():
            if key not in used:
                raise reason
            log.info("%s does not apply to %s.", key, config)
        return list(jobs.values())

    def _job(self, entry: Entry) -> Job:
        results = Path(entry.updates.get("local_results_path", "results")).expanduser().resolve()
        updates = {**entry.updates, "local_results_path": str(results)}
        if self.host:
            program = [sys.executable, str(self.host / "src" / "main.py")]
            names = [
                self._in_host("algs", entry.config),
                self._in_host("envs", self.study.env_config),
            ]
            config = self._host_config(names[0], names[1], updates)
        else:
            program = [sys.executable, "-m", "unsr_plugin", "train"]
            names = [self._path(entry.config), self._path(self.study.env_config)]
            config = resolving.resolve(names[0], names[1], updates)
        options = [f"--config={names[0]}", f"--env-config={names[1]}"]
        command = [*program, *options, "with", *(f"{key}={text}" for key, text in updates.items())]
        shape = json.dumps({**config, "seed": None}, sort_keys=True)
        if shape not in self._sizes:
            self._sizes[shape] = self._check(config)
            self._codes[shape] = provenance.code_digest(config, self.host)
        return Job(str(entry), command, config, self._codes[shape], self._sizes[shape], Path.cwd())

    def _path(self, name: str) -> str:
        return str((self.folder / name).resolve()) if name.endswith((".yaml", ".yml")) else name

    def _host_folder(self, folder: str) -> Path:
        assert self.host
        return self.host / "src" / "config" / folder

    def _in_host(self, folder: str, name: str) -> str:
        known = configs.names(self._host_folder(folder))
        if name not in known:
            raise unknown(f"name in the host's config/{folder}:", name, known)
        return name

    def _host_config(self, algorithm: str, env: str, updates: dict[str, str]) -> dict[str, Any]:
        files = [
            self._host_folder("envs") / f"{env}.yaml",
            self._host_folder("algs") / f"{algorithm}.yaml",
        ]
        defaults = configs.read_yaml(self._host_folder("default.yaml"))
        return launcher.settle(
            configs.merge(defaults, *map(launcher.read_yaml, files)), updates, defaults
        )

    def _check(self, config: dict[str, Any]) -> int:
        """Build the env and the networks, and return the replay's size."""
        env = registry.build_env(config) if self.host else probe.build_env(config)
        if config["learner"] == "unsr_learner":
            layout = registry.find_layout(env, config)
            if self.host:
                registry.add_host_mixers(layout)
            rehearse(config, layout, None)
        return resources.replay_bytes(env.get_env_info(), config["buffer_size"], bool(self.host))
