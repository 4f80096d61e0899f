"""Tables as Markdown, CSV and LaTeX, in which the names that users chose stay text."""

from __future__ import annotations

import csv
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

_LATEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{character: f"{{{character}}}" for character in "[]*"},  # after \\, these would be options
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
}


def as_markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~$#!]", r"\\\g<0>", " ".join(text.split()))


def as_latex(text: str) -> str:
    return " ".join(text.split()).translate(str.maketrans(_LATEX))


def _shown(cell: Any) -> str:
    if isinstance(cell, float):
        return f"{cell:.3f}"
    return "" if cell is None else str(cell)


def _for_spreadsheet(cell: Any) -> Any:
    is_formula = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if is_formula else cell


@dataclass
class Table:
    header: list[str]
    rows: list[list[Any]]

    def markdown(self) -> str:
        header, *rows = ([as_markdown(_shown(c)) for c in row] for row in [self.header, *self.rows])
        return "".join(f"| {' | '.join(row)} |\n" for row in [header, ["---"] * len(header), *rows])

    def latex(self) -> str:
        header, *rows = (
            " & ".join(as_latex(_shown(cell)) for cell in row) + r" \\"
            for row in [self.header, *self.rows]
        )
        begin = rf"\begin{{tabular}}{{{'l' * len(self.header)}}}"
        return "\n".join(
            [begin, r"\hline", header, r"\hline", *rows, r"\hline", r"\end{tabular}", ""]
        )

    def save(self, stem: Path) -> None:
        stem.with_suffix(".md").write_text(self.markdown(), encoding="utf-8")
        stem.with_suffix(".tex").write_text(self.latex(), encoding="utf-8")
        self.save_csv(stem.with_suffix(".csv"))

    def save_csv(self, path: Path) -> None:
        with path.open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows(
                map(_for_spreadsheet, row) for row in [self.header, *self.rows]
            )
