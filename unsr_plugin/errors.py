"""The error that users see as one line, without a traceback."""

from __future__ import annotations

from difflib import get_close_matches
from typing import Iterable


class UnsrError(Exception):
    """A fault that the user can mend. The message names the cause and the remedy."""


def unknown(what: str, name: object, choices: Iterable[str]) -> UnsrError:
    """The error for a mistyped name, which offers the nearest right one."""
    names = sorted(choices)
    nearest = get_close_matches(str(name), names, n=1)
    hint = f"Did you mean {nearest[0]!r}?" if nearest else f"Choose from: {', '.join(names)}."
    return UnsrError(f"Unknown {what} {name!r}. {hint}")
