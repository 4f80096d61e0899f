"""A host's replay buffer, as the whole episodes that a checkpoint stores."""

from __future__ import annotations

from typing import Any, Iterable, Iterator

from unsr_plugin.running.keeper import EPISODE_KEYS, Episode


class HostReplay:
    def __init__(self, buffer: Any) -> None:
        self.buffer = buffer

    def __iter__(self) -> Iterator[Episode]:
        buffer = self.buffer
        for age in range(buffer.episodes_in_buffer, 0, -1):
            row = (buffer.buffer_index - age) % buffer.buffer_size
            slots = int(buffer["filled"][row].sum())
            episode = {key: buffer[key][row, :slots].cpu() for key in EPISODE_KEYS}
            yield {
                **episode,
                **{key: episode[key].bool() for key in ("avail_actions", "terminated")},
            }

    def extend(self, episodes: Iterable[Episode]) -> None:
        buffer = self.buffer
        for episode in episodes:
            row = buffer.buffer_index
            buffer["filled"][row] = 0
            columns = {key: column[None].to(buffer[key]) for key, column in episode.items()}
            buffer.update(columns, bs=row, ts=slice(0, len(episode["obs"])))
            buffer.episodes_in_buffer = max(buffer.episodes_in_buffer, row + 1)
            buffer.buffer_index = (row + 1) % buffer.buffer_size
