"""What the sections of the benchmark share."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Iterator, Sequence

from unsr_plugin.hosts import installer

ROOT = Path(__file__).parents[1]


def header(*titles: str) -> None:
    row(*titles)
    row(*["---"] * len(titles))


def row(*cells: Any) -> None:
    shown = (
        f"{c:,.0f}"
        if isinstance(c, float) and c >= 100
        else f"{c:.3g}"
        if isinstance(c, float)
        else str(c)
        for c in cells
    )
    print(f"| {' | '.join(shown)} |", flush=True)


def python(words: Sequence[Any], cwd: Path = ROOT) -> str:
    done = subprocess.run(
        [sys.executable, *map(str, words)], cwd=cwd, capture_output=True, text=True
    )
    if done.returncode:
        sys.exit(done.stdout + done.stderr)
    return done.stdout


def checkout(variable: str) -> Path | None:
    return Path(os.environ[variable]).resolve() if os.environ.get(variable) else None


@contextmanager
def patched_pymarl2() -> Iterator[Path | None]:
    """A copy with UNSR installed, since the stock one does not start on a current stack."""
    with tempfile.TemporaryDirectory() as folder:
        source = checkout("PYMARL2_PATH")
        if source:
            shutil.copytree(source / "src", Path(folder, "src"))
            installer.plan_install(Path(folder)).apply()
        yield Path(folder) if source else None
