"""The layout that a user declares, in YAML or from an env's `entity_layout` method."""

from __future__ import annotations

from typing import Any, List, Mapping, Optional

import pydantic
from pydantic import NonNegativeInt, PositiveInt

from unsr_plugin.errors import UnsrError, unknown
from unsr_plugin.layout import EntityLayout, Kind, Targets, end_to_end


class _Strict(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(extra="forbid", defer_build=True)


class _Segment(_Strict):
    name: str
    kind: Kind
    count: NonNegativeInt = 1
    width: NonNegativeInt


class _Targets(_Strict):
    first_action: NonNegativeInt
    segment: str
    healer_column: Optional[NonNegativeInt] = None


class _Declaration(_Strict):
    segments: List[_Segment]
    life_signs: List[str] = []
    targets: Optional[_Targets] = None
    state_width_per_agent: Optional[PositiveInt] = None


def declared_layout(declaration: Any, info: Mapping[str, Any]) -> EntityLayout:
    try:
        given = _Declaration.model_validate(declaration)
    except pydantic.ValidationError as error:
        fault = error.errors()[0]
        place = ".".join(map(str, ("layout", *fault["loc"])))
        raise UnsrError(f"{place} is not valid: {fault['msg']}.") from None
    names = [segment.name for segment in given.segments]
    if len(set(names)) < len(names):
        raise UnsrError("Two segments of the layout have the same name: rename one.")
    for name in given.life_signs:
        if name not in names:
            raise unknown("segment in layout.life_signs", name, names)
    segments = end_to_end((s.name, s.kind, s.count, s.width) for s in given.segments)
    targets = Targets(**given.targets.model_dump()) if given.targets else None
    layout = EntityLayout.of_env(
        info, segments, tuple(given.life_signs), targets, given.state_width_per_agent
    )
    if targets:
        rows, allies = layout.entities[layout.kind_of(targets.segment)].count, layout.entities[0]
        if targets.healer_column is None and rows != layout.n_targeted:
            raise UnsrError(
                f"layout.targets does not add up: {layout.n_targeted} actions from first_action "
                f"on, for the {rows} rows of {targets.segment}."
            )
        if targets.healer_column is not None and (allies.kind, allies.count + 1) != (
            "ally",
            layout.n_agents,
        ):
            raise UnsrError(
                "With healer_column, the layout needs an ally row for each other agent."
            )
    return layout


def missing_layout(env_name: str, obs_size: Any) -> UnsrError:
    return UnsrError(
        f"{env_name} does not say where the entities lie in its observation. Add lines like these "
        f"to its env config, with counts times widths that add up to {obs_size}:\n"
        "layout:\n"
        "  segments:\n"
        "    - {name: own, kind: self, width: W}\n"
        "    - {name: allies, kind: ally, count: N, width: W}\n"
        "    - {name: things, kind: other, count: N, width: W}"
    )
