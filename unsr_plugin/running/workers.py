"""Keeps watch over envs, in worker processes or not."""

from __future__ import annotations

import multiprocessing
import os
import random
import re
import signal
import sys
import threading
import traceback
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, Callable, TypeVar

import numpy as np
import psutil
import torch

from unsr_plugin.envs.watched import WatchedEnv
from unsr_plugin.errors import UnsrError
from unsr_plugin.layout import EntityLayout
from unsr_plugin.running.signals import STOP_SIGNALS

T = TypeVar("T")

_CLOSED = "closed"


def _number(process: multiprocessing.process.BaseProcess) -> int:
    """multiprocessing numbers processes as they are made: "Process-3", or "Process-1:3"."""
    return int(re.findall(r"\d+", process.name)[-1])


class Workers:
    """A roll of the env workers: one file for each, holding the cause if it failed.

    The runners that start the workers are not ours to change, so the envs sign in themselves.
    """

    def __init__(self, folder: Path) -> None:
        self.folder, self._parent = folder, os.getpid()
        self._first = _number(multiprocessing.Process()) + 1
        self._local: list[Any] = []

    def make_env(
        self, factory: Callable[..., Any], layout: EntityLayout | None, /, **env_args: Any
    ) -> Any:
        if os.getpid() == self._parent:
            self._local.append(WatchedEnv(factory, layout, env_args))
            return self._local[-1]
        os.setpgid(0, 0)  # the game joins this group, so it can be ended even if the worker is gone
        for number in (*STOP_SIGNALS, signal.SIGCHLD):
            if callable(signal.getsignal(number)):  # the parent's handler, through fork
                signal.signal(number, signal.SIG_DFL)
        threading.Thread(target=_follow_parent, daemon=True).start()
        entropy = [env_args["seed"], _number(multiprocessing.current_process()) - self._first]
        seed = int(np.random.SeedSequence(entropy).generate_state(1)[0] >> 1)
        seed_everything(seed)
        torch.set_num_threads(1)
        entry = self.folder / str(os.getpid())
        entry.touch()
        return _Reporting(entry, partial(WatchedEnv, factory, layout, {**env_args, "seed": seed}))

    def failure(self) -> UnsrError | None:
        for entry in self.folder.iterdir():
            if not _alive(int(entry.name)):
                cause = entry.read_text() or "It was killed, perhaps for lack of memory."
                if cause != _CLOSED:
                    return UnsrError(f"An env worker (process {entry.name}) ended. {cause}")
        return None

    def stop(self) -> None:
        for env in self._local:
            with suppress(Exception):  # it may be closed already, or be what failed
                env.close()
        for entry in self.folder.iterdir():
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(int(entry.name), signal.SIGKILL)

    def wait_for_closing(self, seconds: float) -> None:
        """Let workers that were told to close shut their games down properly."""
        for process in multiprocessing.active_children():
            if (self.folder / str(process.pid)).exists():
                process.join(seconds)


def seed_everything(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed)
    torch.manual_seed(seed)


def fork_by_default() -> None:
    """From Python 3.14, each of a host's workers would otherwise import its main.py anew.

    That is slow, and fails where main.py imports sacred before our package.
    """
    if sys.version_info >= (3, 14) and not multiprocessing.get_start_method(allow_none=True):
        multiprocessing.set_start_method("fork")


def in_child(work: Callable[[], T]) -> T:
    """Look at an env in a child process.

    Its libraries may start threads, as JAX does, and workers forked after that would hang.
    """
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe(duplex=False)

    def answer() -> None:
        try:
            theirs.send(work())
        except UnsrError as error:
            theirs.send(error)

    child = context.Process(target=answer)
    child.start()
    theirs.close()
    try:
        result = ours.recv()
    except EOFError:
        raise UnsrError("The env could not be built: its error is above.") from None
    finally:
        child.join()
    if isinstance(result, UnsrError):
        raise result
    return result


def _alive(pid: int) -> bool:
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def _follow_parent() -> None:
    parent = multiprocessing.parent_process()
    if parent:
        parent.join()
        os.killpg(0, signal.SIGKILL)


class _Reporting:
    """Passes every call on to an env in a worker, and leaves the cause of a failure on the roll."""

    def __init__(self, entry: Path, make_env: Callable[[], Any]) -> None:
        self._entry = entry
        self._env = self._call(make_env)

    def _call(self, method: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        try:
            return method(*args, **kwargs)
        except UnsrError as error:
            self._entry.write_text(str(error))
            sys.exit(1)
        except Exception as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            where = f"{Path(place.filename).name}, line {place.lineno}"
            self._entry.write_text(f"{type(error).__name__} ({where}): {error}")
            raise

    def __getattr__(self, name: str) -> Any:
        value = getattr(self._env, name)
        return partial(self._call, value) if callable(value) else value

    def close(self) -> None:
        self._entry.write_text(_CLOSED)
        self._env.close()
