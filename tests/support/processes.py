"""Real runs in real processes, in the built-in loop or in a host."""

import json
import os
import subprocess
import sys
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path

import psutil
import pytest
import yaml

SUPPORT = Path(__file__).parent
ROOT = SUPPORT.parents[1]
WITH_GAME = {"PYTHONPATH": str(SUPPORT / "with_game")}
UNSR = [sys.executable, "-m", "unsr_plugin"]

CUE = {
    "env": f"{SUPPORT / 'cue.py'}:Cue",
    "env_args": {"map_name": "cue", "fail_at": 0, "nan_at": 0, "diary": "", "pause": 0},
    "t_max": 400,
    "test_nepisode": 4,
    **dict.fromkeys(
        ["test_interval", "log_interval", "runner_log_interval", "learner_log_interval"], 80
    ),
}
SMALL = ["batch_size=8", "buffer_size=40", "batch_size_run=2", "use_cuda=False"]
ENDLESS = "t_max=1e9"


def needs(package):
    return pytest.mark.skipif(not find_spec(package), reason=f"{package} is not installed")


def wait_for(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)
    return result


def running(pids):
    def runs(pid):
        try:
            return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return [pid for pid in pids if runs(pid)]


class Job:
    started = []  # noqa: RUF012 - a fixture ends whatever a failed test leaves

    def __init__(self, command, cwd, env=None, **options):
        self._log = tempfile.NamedTemporaryFile()  # noqa: SIM115
        self.process = subprocess.Popen(
            [str(word) for word in command],
            cwd=cwd,
            env={**os.environ, **(env or {})},
            stdout=self._log,
            stderr=subprocess.STDOUT,
            start_new_session=True,
            **options,
        )
        self.started.append(self)

    @property
    def output(self):
        return Path(self._log.name).read_text()

    @property
    def descendants(self):
        return [child.pid for child in psutil.Process(self.process.pid).children(recursive=True)]

    def wait_for(self, condition):
        def check():
            assert self.process.poll() is None, self.output
            return condition()

        return wait_for(check)

    def finish(self, status=0, seconds=150):
        assert self.process.wait(seconds) == status, self.output
        return self


class Record:
    def __init__(self, folder):
        self.folder = folder

    def __getattr__(self, name):
        return json.loads((self.folder / f"{name}.json").read_text())

    @property
    def facts(self):
        return self.run["meta"]["unsr"]

    @property
    def checkpoints(self):
        steps = Path(self.facts["checkpoints"]).glob("[0-9]*")
        return sorted(steps, key=lambda path: int(path.name))


class Trainer:
    """Starts runs in `folder`, which is a host's checkout if `host` is true."""

    def __init__(self, folder, host):
        self.folder, self.host = folder, host
        self.config_folder = folder / "src/config/envs" if host else folder
        (self.config_folder / "cue.yaml").write_text(yaml.safe_dump(CUE))

    def start(self, *settings, config="unsr", env_config="cue", flags=(), **options):
        program = [sys.executable, "src/main.py"] if self.host else [*UNSR, "train"]
        env_config += ".yaml" * (env_config == "cue" and not self.host)
        names = [f"--config={config}", f"--env-config={env_config}"]
        return Job([*program, *names, *flags, "with", *SMALL, *settings], self.folder, **options)

    def run(self, *settings, **options):
        self.start(*settings, **options).finish()
        return self.records[-1]

    @property
    def records(self):
        found = [Record(path.parent) for path in self.folder.glob("results/sacred/**/run.json")]
        return sorted(found, key=lambda record: record.run["start_time"])

    def checkpoints(self):
        return sorted(self.folder.glob("results/models/*/[0-9]*"), key=lambda path: int(path.name))


def unsr(*words, cwd=ROOT, status=0, env=None):
    done = subprocess.run(
        [*UNSR, *map(str, words)],
        cwd=cwd,
        env={**os.environ, **(env or {})},
        capture_output=True,
        text=True,
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done.stderr if status and done.stderr else done.stdout
