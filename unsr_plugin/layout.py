"""Where the entities lie in an agent's flat observation."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Iterable, Literal, Mapping

from unsr_plugin.errors import UnsrError, unknown

Kind = Literal["self", "ally", "other"]


@dataclass(frozen=True)
class Segment:
    """`count` rows of `width` values each, from `offset` on."""

    name: str
    kind: Kind
    offset: int
    count: int
    width: int

    @property
    def stop(self) -> int:
        return self.offset + self.count * self.width


def end_to_end(parts: Iterable[tuple[str, Kind, int, int]]) -> tuple[Segment, ...]:
    """Segments that follow one another, from their (name, kind, count, width)."""
    segments: list[Segment] = []
    for name, kind, count, width in parts:
        offset = segments[-1].stop if segments else 0
        segments.append(Segment(name, kind, offset, int(count), int(width)))
    return tuple(segments)


@dataclass(frozen=True)
class Targets:
    """Action `first_action` + j is aimed at row j of `segment`.

    An agent with a non-zero value in its observation's `healer_column` aims it at agent j instead.
    """

    first_action: int
    segment: str
    healer_column: int | None = None


@dataclass(frozen=True)
class EntityLayout:
    """An env's sizes, and how its observation is cut into tokens.

    The segments of kind "self" together make the self token. Each row of the others is one token.
    """

    segments: tuple[Segment, ...]
    obs_size: int
    state_size: int
    n_agents: int
    n_actions: int
    life_signs: tuple[str, ...] = ()  # segments that are all zeros just when the agent is dead
    targets: Targets | None = None
    state_width_per_agent: int | None = None  # if the state starts with one row for each agent

    def __post_init__(self) -> None:
        total = sum(segment.count * segment.width for segment in self.segments)
        if total != self.obs_size:
            parts = " + ".join(f"{s.name} {s.count}x{s.width}" for s in self.segments)
            raise UnsrError(
                f"The entity layout does not add up: {parts} makes {total} values, but the "
                f"observation has {self.obs_size}. Make the env's segment sizes agree with it."
            )

    @cached_property
    def entities(self) -> tuple[Segment, ...]:
        """The segments that hold one token a row, in the tokens' order: allies come first."""
        rows = (s for s in self.segments if s.kind != "self" and s.stop > s.offset)
        return tuple(sorted(rows, key=lambda segment: segment.kind != "ally"))

    @cached_property
    def own(self) -> tuple[Segment, ...]:
        return tuple(segment for segment in self.segments if segment.kind == "self")

    @property
    def own_width(self) -> int:
        return sum(segment.stop - segment.offset for segment in self.own)

    @property
    def n_targeted(self) -> int:
        return self.n_actions - self.targets.first_action if self.targets else 0

    def kind_of(self, name: str) -> int:
        """A segment's position in `entities`."""
        names = [segment.name for segment in self.entities]
        if name not in names:
            raise unknown("segment of entities", name, names)
        return names.index(name)

    @cached_property
    def n_slots(self) -> int:
        """The most tokens that an agent can have: memory, self and every entity."""
        return 2 + sum(segment.count for segment in self.entities)

    @classmethod
    def of_env(
        cls, info: Mapping[str, Any], segments: tuple[Segment, ...], *rules: Any
    ) -> EntityLayout:
        """`info` is what an env's `get_env_info()` returns; `rules` are the optional fields."""
        obs, state = int(info["obs_shape"]), int(info["state_shape"])
        return cls(segments, obs, state, int(info["n_agents"]), int(info["n_actions"]), *rules)

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> EntityLayout:
        """The inverse of `dataclasses.asdict`, also after a trip through JSON."""
        segments = tuple(Segment(**segment) for segment in fields["segments"])
        targets = fields["targets"] and Targets(**fields["targets"])
        nested = {
            "segments": segments,
            "life_signs": tuple(fields["life_signs"]),
            "targets": targets,
        }
        return cls(**{**fields, **nested})
