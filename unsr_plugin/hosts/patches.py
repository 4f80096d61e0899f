"""The declared edits of `registry_patches/`, and how one is made and undone in a file's text.

A file carries all that is needed to undo its edits, so any version can undo any other's:

    # unsr was: yaml.load(f)            a line that we took out
    unsr.read_yaml(f.name)  # unsr:3f2a   a line that we added, with its checksum
"""

from __future__ import annotations

import re
import zlib
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

from unsr_plugin.config import names, read_yaml
from unsr_plugin.errors import UnsrError

FOLDER = Path(*import_module("unsr_plugin.registry_patches").__path__)
COMMON = "common"

_REMOVED = "# unsr was: "
_ADDED = re.compile(r"(?P<code>.*)  # unsr:(?P<sum>[0-9a-f]{4})\s*")


def checksum(text: str) -> str:
    return f"{zlib.crc32(text.encode('utf-8', 'surrogateescape')):08x}"


def _indent(line: str) -> str:
    return line[: len(line) - len(line.lstrip())]


@dataclass(frozen=True)
class Edit:
    file: str
    reason: str
    add: str = ""
    before: str | None = None
    after: str | None = None
    replace: str | None = None
    if_found: bool = False

    def apply(self, text: str) -> str | None:
        """The edited text, or None if the edit does not fit."""
        lines, new = text.split("\n"), self.add.splitlines()
        anchor = self.before or self.after or self.replace
        if (
            new
            and not self.if_found
            and {code.strip() for code in new} <= {x.strip() for x in lines}
        ):
            return text  # the fork's owner has added them by hand

        def marked(like: str) -> list[str]:
            indent, ending = _indent(like.rstrip()), "\r" * like.endswith("\r")
            return [f"{indent}{code}  # unsr:{checksum(code.strip())[:4]}{ending}" for code in new]

        if anchor is None:
            return "\n".join([*marked(lines[0].lstrip(" \t")), *lines])
        matches = [number for number, line in enumerate(lines) if line.strip() == anchor]
        for number in reversed(matches):
            line = lines[number]
            if self.replace:
                lines[number : number + 1] = [
                    _indent(line) + _REMOVED + line.lstrip(),
                    *marked(line),
                ]
            else:
                at = number + bool(self.after)
                lines[at:at] = marked(line)
        return "\n".join(lines) if matches or self.if_found else None

    def instruction(self) -> str:
        """What to do by hand where the edit does not fit."""
        place = "before" if self.before else "after" if self.after else "in place of"
        code = "".join(f"\n      {line}" for line in self.add.splitlines())
        anchor = self.before or self.after or self.replace
        return f"  {self.file}: {place} your version of `{anchor}`, add:{code}"


def undo(text: str, file: str) -> str:
    lines = []
    for number, line in enumerate(text.split("\n"), 1):
        added = _ADDED.fullmatch(line)
        if added and checksum(added["code"].strip())[:4] != added["sum"]:
            raise UnsrError(
                f"{file}, line {number}, is a line of ours that has been changed. Nothing was "
                "done. To keep your version, delete the `# unsr:` mark at its end, and the "
                "`# unsr was:` line above it if there is one."
            )
        if not added:
            lines.append(
                line.replace(_REMOVED, "", 1) if line.lstrip().startswith(_REMOVED) else line
            )
    return "\n".join(lines)


def is_edited(text: str) -> bool:
    return "# unsr:" in text or _REMOVED in text


@dataclass(frozen=True)
class Host:
    name: str
    edits: list[Edit]


def _edits(declared: list[dict[str, Any]], paths: dict[str, Any]) -> list[Edit]:
    def expand(files: str | list[str]) -> list[str]:
        if isinstance(files, list):
            return [path for file in files for path in expand(file)]
        return expand(paths.get(files[1:], [])) if files.startswith("$") else [files]

    return [Edit(**{**entry, "file": file}) for entry in declared for file in expand(entry["file"])]


def recognise(checkout: Path) -> Host:
    """Which host this is, by its contents."""
    if not (checkout / "src" / "main.py").is_file():
        raise UnsrError(f"{checkout} has no src/main.py: give the top folder of a host's checkout.")
    hosts = [read_yaml(FOLDER / f"{name}.yaml") for name in names(FOLDER) if name != COMMON]
    for host in hosts:
        signs = [(checkout / file, text.encode()) for file, text in host["recognise"].items()]
        if all(path.is_file() and text in path.read_bytes() for path, text in signs):
            declared = read_yaml(FOLDER / f"{COMMON}.yaml")["edits"] + host["edits"]
            return Host(host["name"], _edits(declared, host["paths"]))
    known = ", ".join(host["name"] for host in hosts)
    raise UnsrError(f"{checkout} is not a host that we know ({known}): see docs/hosts.md.")
