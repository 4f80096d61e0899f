"""What produced a run."""

from __future__ import annotations

import hashlib
import subprocess
from pathlib import Path
from typing import Any, Mapping

from unsr_plugin import parts

PACKAGE = Path(__file__).parents[1]
COMPUTING = ("layout.py", "compat.py", "models/**/*.py", "learning/*.py", "envs/*.py")


def _git(folder: Path, *args: str) -> bytes:
    try:
        return subprocess.run(["git", *args], cwd=folder, capture_output=True, check=True).stdout
    except (OSError, subprocess.CalledProcessError):
        return b""


def host_commit(checkout: Path) -> str | None:
    return _git(checkout, "rev-parse", "HEAD").decode().strip() or None


def code_digest(config: Mapping[str, Any], checkout: Path | None = None) -> str:
    """Of our models and learner, the user's own parts, and the host's code, committed or not."""
    paths = [path for pattern in COMPUTING for path in sorted(PACKAGE.glob(pattern))]
    paths += parts.files(config)
    if checkout:
        paths += sorted((checkout / "src").rglob("*.py"))
    digest = hashlib.sha256()
    for path in paths:
        digest.update(hashlib.sha256(path.read_bytes()).digest())
    return digest.hexdigest()[:16]
