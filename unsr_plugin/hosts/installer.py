"""`unsr install` and `uninstall`: plan every change, then make all of them or none."""

from __future__ import annotations

import difflib
import shutil
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

import yaml

from unsr_plugin import config, files
from unsr_plugin.errors import UnsrError
from unsr_plugin.hosts import patches

CONFIGS = Path("src", "config")
HEADER = "# Written by `unsr install`, which leaves it alone once you edit it. Checksum: "


def _read(path: Path) -> str | None:
    return path.read_bytes().decode("utf-8", "surrogateescape") if path.is_file() else None


@dataclass
class Plan:
    checkout: Path
    done: str  # what to say afterwards
    wanted: dict[Path, str | None] = field(default_factory=dict)  # None: no such file
    notes: list[str] = field(default_factory=list)

    @property
    def changes(self) -> dict[Path, tuple[str | None, str | None]]:
        pairs = {path: (_read(self.checkout / path), new) for path, new in self.wanted.items()}
        return {path: pair for path, pair in sorted(pairs.items()) if pair[0] != pair[1]}

    def diff(self) -> str:
        lines: list[str] = []
        for path, texts in self.changes.items():
            old, new = ((text or "").splitlines() for text in texts)
            lines += difflib.unified_diff(old, new, f"a/{path}", f"b/{path}", lineterm="")
        text = "\n".join([*(lines or ["Nothing to change."]), *self.notes])
        return text.encode("utf-8", "surrogateescape").decode(errors="replace")

    def apply(self) -> str:
        changes = self.changes
        with ExitStack() as rollback:
            for path, (old, new) in changes.items():
                self._write(path, new)
                rollback.callback(self._write, path, old)
            rollback.pop_all()
        summary = f"{self.done} ({len(changes)} files)." if changes else "Nothing to change."
        return "\n".join([summary, *self.notes])

    def _write(self, relative: Path, text: str | None) -> None:
        path = (self.checkout / relative).resolve()
        if text is None:
            path.unlink()
            return
        with files.atomically(path) as draft:
            draft.write_bytes(text.encode("utf-8", "surrogateescape"))
            if path.exists():
                shutil.copymode(path, draft)


def _stamped(body: str) -> str:
    return f"{HEADER}{patches.checksum(body)}\n{body}"


def _is_untouched(text: str) -> bool:
    text = text.replace("\r\n", "\n")  # git may have converted the line endings
    return text == _stamped(text.partition("\n")[2])


def _plan_removal(plan: Plan) -> None:
    source = plan.checkout / "src"
    for path in sorted(source.rglob("*.py")):
        text, relative = _read(path) or "", path.relative_to(plan.checkout)
        if patches.is_edited(text):
            plan.wanted[relative] = patches.undo(text, str(relative))
    for path in sorted((plan.checkout / CONFIGS).glob("*/*.yaml")):
        text, relative = _read(path) or "", path.relative_to(plan.checkout)
        if _is_untouched(text) and f"# File: {path.name}\n" in text.replace("\r", ""):
            plan.wanted[relative] = None
        elif f"# File: {path.name}" in text and HEADER in text:
            plan.notes.append(f"Kept {relative}, which you have edited.")


def _plan_config(plan: Plan, folder: str, name: str, settings: dict) -> None:
    def is_free(path: Path) -> bool:
        return path in plan.wanted or not (plan.checkout / path).exists()

    path = CONFIGS / folder / f"{name}.yaml"
    if not is_free(path) and HEADER not in (_read(plan.checkout / path) or ""):
        if name.startswith("unsr"):
            plan.notes.append(f"Kept your own {path}, in place of ours.")
        else:
            path = path.with_name(f"unsr_{name}.yaml")
            key = "name" if folder == "algs" else "env"
            settings = {**settings, key: f"unsr_{settings[key]}"}
            plan.notes.append(f"The host has a config called {name}, so ours is {path.stem}.")
    if is_free(path):
        body = yaml.safe_dump(settings, sort_keys=False)
        plan.wanted[path] = _stamped(f"# File: {path.name}\n{body}")


def plan_install(checkout: Path) -> Plan:
    host = patches.recognise(checkout)
    plan = Plan(checkout, f"Installed UNSR into {host.name} at {checkout}")
    _plan_removal(plan)  # of what any earlier version did
    misfits = []
    for edit in host.edits:
        path = Path(edit.file)
        text = plan.wanted.get(path, _read(checkout / path))
        if text is None and (edit.if_found or path.stem.endswith("_run")):
            continue  # a run loop that this fork has dropped
        edited = edit.apply(text or "")
        if edited is None:
            misfits.append(edit.instruction())
        else:
            plan.wanted[path] = edited
    if misfits:
        raise UnsrError(
            f"This checkout differs from stock {host.name}, and nothing was changed. Make these "
            "edits by hand, then install again:\n" + "\n".join(misfits)
        )
    for name in config.names(config.SHIPPED / "algs"):
        _plan_config(plan, "algs", name, config.algorithm(name))
    for name in config.names(config.SHIPPED / "envs"):
        if name != "sc2":  # every host has its own, for its own class
            _plan_config(plan, "envs", name, config.environment(name))
    return plan


def plan_uninstall(checkout: Path) -> Plan:
    patches.recognise(checkout)
    plan = Plan(checkout, f"Removed UNSR from {checkout}")
    _plan_removal(plan)
    return plan
