"""A study file, and the runs that it asks for."""

from __future__ import annotations

import itertools
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Dict, List, Mapping, Optional

import pydantic
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt
from typing_extensions import Annotated

from unsr_plugin.config import read_yaml
from unsr_plugin.errors import UnsrError, unknown

Updates = Dict[str, Any]
SET_BY_THE_SWEEP = ("seed", "env_args.map_name", "checkpoint_path", "load_step", "evaluate")


class _Strict(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)


class Needs(_Strict):
    """What one job asks of Slurm. The sweep works out what is left unsaid."""

    minutes: Optional[PositiveInt] = None
    memory_gb: Optional[PositiveFloat] = None
    gpus: Optional[NonNegativeInt] = None
    cpus: Optional[PositiveInt] = None


class Slurm(Needs):
    account: Optional[str] = None
    qos: Optional[str] = None
    constraint: Optional[str] = None
    setup: List[str] = []
    for_map: Dict[str, Needs] = {}


@dataclass(frozen=True)
class Entry:
    """One run of a study."""

    config: str
    map_name: str
    seed: int
    varied: tuple[str, ...]
    updates: dict[str, str]  # as they would be typed after `with`
    for_all: set[str]  # the keys among them that were not given for this config in particular

    def __str__(self) -> str:
        return " ".join([self.config, self.map_name, *self.varied, f"seed={self.seed}"])


class Study(_Strict):
    configs: Annotated[List[str], Field(min_length=1)]
    env_config: str
    maps: Annotated[List[str], Field(min_length=1)]
    seeds: Annotated[List[NonNegativeInt], Field(min_length=1)]
    shared: Updates = Field({}, alias="with")
    vary: Dict[str, Annotated[List[Any], Field(min_length=1)]] = {}
    for_map: Dict[str, Updates] = {}
    for_config: Dict[str, Updates] = {}
    slurm: Slurm = Slurm()

    def entries(self) -> list[Entry]:
        """Seed by seed, so that a study that is stopped early has some of everything."""
        entries = []
        grid = [dict(zip(self.vary, values)) for values in itertools.product(*self.vary.values())]
        for seed, map_name, config, point in itertools.product(
            self.seeds, self.maps, self.configs, grid
        ):
            overrides = {
                **_typed(self.for_map.get(map_name, {})),
                **_typed(self.for_config.get(config, {})),
            }
            varied = _typed(point)
            updates = {**_typed(self.shared), **overrides, **varied}
            for key in updates:
                if key in SET_BY_THE_SWEEP:
                    raise UnsrError(f"The sweep sets {key} itself: take it out of the study file.")
                if key in overrides and key in varied:
                    raise UnsrError(f"{key} is both varied and overridden: keep one of the two.")
            updates.update({"env_args.map_name": map_name, "seed": str(seed)})
            labels = tuple(f"{key}={text}" for key, text in varied.items())
            for_all = updates.keys() - _typed(self.for_config.get(config, {})).keys()
            entries.append(Entry(config, map_name, seed, labels, updates, for_all))
        return entries


def flatten(settings: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested settings under dotted keys."""
    flat = {}
    for key, value in settings.items():
        nested = isinstance(value, Mapping)
        flat.update(flatten(value, f"{prefix}{key}.") if nested else {f"{prefix}{key}": value})
    return flat


def _typed(settings: Mapping[str, Any]) -> dict[str, str]:
    flat = flatten(settings)
    return {k: v if isinstance(v, str) else json.dumps(v, default=str) for k, v in flat.items()}


def read_study(path: Path) -> Study:
    try:
        study = Study.model_validate({k: v for k, v in read_yaml(path).items() if v is not None})
    except pydantic.ValidationError as error:
        faults = sorted(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
        place = [str(part) for part in faults[0]["loc"]]
        if faults[0]["type"] == "extra_forbidden":
            model = Study if len(place) == 1 else Slurm if len(place) == 2 else Needs
            keys = [field.alias or name for name, field in model.model_fields.items()]
            raise unknown(f"key in {path}:", place[-1], keys) from None
        raise UnsrError(f"{path}, at {'.'.join(place)}: {faults[0]['msg']}.") from None
    for names, known, what in [
        ([*study.for_map, *study.slurm.for_map], study.maps, "map in for_map"),
        ([*study.for_config], study.configs, "config in for_config"),
    ]:
        for name in names:
            if name not in known:
                raise unknown(what, name, known)
    return study
