"""Numba kernels for packed tokens. They know operators, and nothing of the model."""

from __future__ import annotations

import hashlib
from pathlib import Path
from typing import Any, Callable

import numba

_SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
_DIGEST = hashlib.sha256(_SOURCES).hexdigest()[:8]

# Kernels allocate nothing, so they can do without reference counts, which would cost an atomic
# operation for every slice.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}

routine = numba.njit(no_cpython_wrapper=True, **_OPTIONS)


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile an entry point, which releases the GIL and is cached on disk."""
    # Numba notices edits to a function's own file only; the digest covers its routines too.
    function.__qualname__ += f"_{_DIGEST}"
    return numba.njit(function, nogil=True, cache=True, **_OPTIONS)
