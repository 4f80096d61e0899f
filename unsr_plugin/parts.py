"""Finds the classes that users define in files of their own."""

from __future__ import annotations

import hashlib
import sys
from importlib import import_module, metadata, util
from pathlib import Path
from typing import Any, Mapping

from unsr_plugin.errors import UnsrError, unknown

KEYS = ("env", "head", "mixer")  # the settings that may name one, as FILE.py:CLASS or MODULE:CLASS


def is_users(name: str) -> bool:
    return ":" in name


def anchored(name: str) -> str:
    """With the file's full path, so that a checkpoint finds it from any folder."""
    source, _, attribute = name.rpartition(":")
    return f"{Path(source).expanduser().resolve()}:{attribute}" if source.endswith(".py") else name


def module(what: str, source: str) -> Any:
    if not source.endswith(".py"):
        try:
            return import_module(source)
        except ModuleNotFoundError as error:
            raise UnsrError(f"Cannot import the {what}'s module {source}: {error}.") from None
    path = Path(source).expanduser().resolve()
    name = f"{path.stem}_{hashlib.sha256(bytes(path)).hexdigest()[:8]}"
    if name not in sys.modules:
        spec = util.spec_from_file_location(name, path)
        if not (path.is_file() and spec and spec.loader):
            raise UnsrError(f"The {what}'s file {path} does not exist: correct the path.")
        sys.path.append(str(path.parent))  # it may import its neighbours, as a script can
        sys.modules[name] = util.module_from_spec(spec)
        try:
            spec.loader.exec_module(sys.modules[name])
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def version_of(source: str) -> str | None:
    """Of the installed package that a module belongs to."""
    package = source.partition(".")[0]
    try:
        return f"{package} {metadata.version(package)}"
    except metadata.PackageNotFoundError:
        return None


def load(what: str, name: str, *methods: str) -> Any:
    """The class called `name`, which must have one of `methods`."""
    source, _, attribute = name.rpartition(":")
    found = module(what, source)
    fitting = [
        key
        for key, value in vars(found).items()
        if isinstance(value, type) and any(hasattr(value, method) for method in methods)
    ]
    if attribute not in fitting:
        raise unknown(f"{what} class (one with a `{methods[0]}` method)", attribute, fitting)
    return getattr(found, attribute)


def choose(what: str, name: str, registry: Mapping[str, Any]) -> Any:
    """A registry's entry, or a user's torch module."""
    if is_users(name):
        return load(what, name, "forward")
    if name not in registry:
        raise unknown(what, name, registry)
    return registry[name]


def files(config: Mapping[str, Any]) -> list[Path]:
    """The source files of the user's own parts in a config."""
    names = [(key, str(config.get(key))) for key in KEYS]
    sources = [(key, name.rpartition(":")[0]) for key, name in names if is_users(name)]
    sources += [("env", s) for s in [str(config["env_args"].get("module"))] if s.endswith(".py")]
    return [Path(s if s.endswith(".py") else module(key, s).__file__) for key, s in sources]
