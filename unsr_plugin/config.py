"""Reads YAML configs and PyMARL's `with key=value` grammar. It imports nothing slow."""

from __future__ import annotations

import copy
import re
from importlib import import_module
from pathlib import Path
from typing import Any, Iterable, Literal, Mapping

import yaml

from unsr_plugin.errors import UnsrError, unknown

SHIPPED = Path(*import_module("unsr_plugin.configs").__path__)
BASE = "unsr"
ADDED = {"advantage_learning": 0.0, "average_weights": False}  # as runs without them behaved

Folder = Literal["algs", "envs"]


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        seen: dict[str, Any] = {}
        for key, value in node.value:
            meaning = self.construct_object(value, deep=True)
            if seen.setdefault(str(key.value), meaning) not in (meaning,):
                problem = f"{key.value} is set again, to another value"
                raise yaml.MarkedYAMLError(None, None, problem, key.start_mark)
        return super().construct_mapping(node, deep)


# YAML 1.1 wants a dot and a signed exponent, and would take 1e-3 and 2.5e6 for text.
_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"[-+]?\d[\d_]*\.?\d*[eE][-+]?\d+$"), list("-+0123456789")
)


def read_yaml(path: Path | str) -> dict[str, Any]:
    try:
        content = yaml.load(Path(path).read_bytes(), _Loader)
    except OSError as error:
        raise UnsrError(f"Cannot read {path}: {error.strerror}.") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise UnsrError(f"{path}, line {line}: {error.problem}. Mend the YAML there.") from None
    except yaml.YAMLError:
        raise UnsrError(f"{path} is not UTF-8 text: save it as UTF-8.") from None
    if not isinstance(content, dict):
        raise UnsrError(f"{path} holds no settings: write one `key: value` on each line.")
    return content


def merge(*layers: Mapping[str, Any]) -> dict[str, Any]:
    """Later layers win, key by key, inside nested mappings too."""
    merged: dict[str, Any] = {}
    for layer in layers:
        for key, value in layer.items():
            nested = isinstance(value, Mapping) and isinstance(merged.get(key), Mapping)
            merged[key] = merge(merged[key], value) if nested else copy.deepcopy(value)
    return merged


def names(folder: Path) -> list[str]:
    return sorted(path.stem for path in folder.glob("*.yaml"))


def _find(folder: Folder, name: str) -> Path:
    if name in names(SHIPPED / folder):
        return SHIPPED / folder / f"{name}.yaml"
    if Path(name).suffix in (".yaml", ".yml") or Path(name).is_file():
        return Path(name)
    raise unknown("config" if folder == "algs" else "env config", name, names(SHIPPED / folder))


def algorithm(name: str) -> dict[str, Any]:
    """A shipped config or a file, laid over the shipped one that it `extends` (unsr, if unsaid)."""
    path = _find("algs", name)
    own = read_yaml(path)
    if name == BASE:
        return own
    parent = own.pop("extends", BASE)
    if parent not in names(SHIPPED / "algs"):
        raise unknown("config to extend", parent, names(SHIPPED / "algs"))
    return merge(algorithm(parent), {"name": path.stem}, own)


def read_config(path: Path | str) -> dict[str, Any]:
    """Results are filed by map, so an env of the user's own is given its class's name as one."""
    settings = read_yaml(path)
    _, colon, class_name = str(settings.get("env")).rpartition(":")
    if colon:
        settings["env_args"] = {"map_name": class_name, **(settings.get("env_args") or {})}
    return settings


def environment(name: str) -> dict[str, Any]:
    """A shipped env config, or a file laid over the shipped one of its `env`."""
    own = read_config(_find("envs", name))
    family = own.get("env")
    known = family != name and family in names(SHIPPED / "envs")
    return merge(environment(str(family)), own) if known else own


def migrated(stored: Mapping[str, Any]) -> dict[str, Any]:
    """A checkpoint's or a record's config, with the settings that were added after it was made."""
    return {**ADDED, **stored} if stored.get("learner") == "unsr_learner" else dict(stored)


def map_of(config: Mapping[str, Any]) -> str:
    """The name under which a run is filed. EPyMARL's gym envs have a `key` in place of a map."""
    env_args = config["env_args"]
    return str(env_args.get("map_name") or env_args.get("key") or config["env"])


def record_folder(config: Mapping[str, Any]) -> Path:
    """Where the records of a config's runs go, and where a sweep looks for them."""
    return Path(config["local_results_path"], "sacred", map_of(config), config["name"])


def defaults() -> dict[str, Any]:
    return read_yaml(SHIPPED / "default.yaml")


def parse_updates(words: Iterable[str]) -> dict[str, str]:
    """`with a=1 b.c=2` as {"a": "1", "b.c": "2"}."""
    updates: dict[str, str] = {}
    for word in words:
        key, equals, text = (part.strip() for part in word.partition("="))
        if equals and key:
            updates[key] = text
        elif word != "with":
            raise UnsrError(f"Cannot read {word!r}: settings are written as `with key=value`.")
    return updates


def parse_value(key: str, text: str, current: Any) -> Any:
    """A value typed on the command line. Where text is expected, it stays text."""
    if text == "None":
        return None
    if isinstance(current, str) and not text.startswith(("'", '"')):
        return text
    try:
        return yaml.load(text, _Loader)
    except yaml.YAMLError:
        raise UnsrError(f"Cannot read the value of {key}={text}.") from None
