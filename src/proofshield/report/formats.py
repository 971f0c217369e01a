"""Tables as CSV, Markdown and LaTeX. A name stays text in each."""

import csv
import io
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from proofshield.files import write_atomically

_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}", "*": "{*}"}
)


@dataclass(frozen=True)
class Table:
    title: str
    caption: str
    rows: list[dict[str, Any]]
    warnings: Sequence[str] = ()
    """They stand above the table, in the formats that are meant for reading."""
    keeps_csv_columns: bool = False
    """Whether programs read the CSV, and so need its columns even where they are empty."""

    @property
    def columns(self) -> list[str]:
        """Those that show something."""
        return [column for column in self._all_columns if any(show(row.get(column)) for row in self.rows)]

    @property
    def _all_columns(self) -> list[str]:
        return list(dict.fromkeys(column for row in self.rows for column in row))

    @property
    def cells(self) -> list[list[str]]:
        """The rows as readers see them."""
        columns = self.columns
        return [[show(row.get(column)) for column in columns] for row in self.rows]

    def csv(self) -> str:
        columns = self._all_columns if self.keeps_csv_columns else self.columns
        text = io.StringIO()
        rows: list[list[Any]] = [columns, *([row.get(column) for column in columns] for row in self.rows)]
        csv.writer(text, lineterminator="\n").writerows(map(_inert, row) for row in rows)
        return text.getvalue()

    def markdown(self) -> str:
        header, *body = ([_markdown(cell) for cell in row] for row in [self.columns, *self.cells])
        above = "".join(f"**{_markdown(show(warning))}**\n\n" for warning in self.warnings)
        return above + "".join(f"| {' | '.join(row)} |\n" for row in [header, ["---"] * len(header), *body])

    def latex(self) -> str:
        """A tabular that needs the booktabs package."""
        header, *body = (
            " & ".join(cell.translate(_LATEX) for cell in row) + r" \\" for row in [self.columns, *self.cells]
        )
        begin = rf"\begin{{tabular}}{{{'l' * len(self.columns)}}}"
        above = [rf"\textbf{{{show(warning).translate(_LATEX)}}}\par" for warning in self.warnings]
        lines = [*above, begin, r"\toprule", header, r"\midrule", *body, r"\bottomrule", r"\end{tabular}"]
        return "\n".join(lines) + "\n"

    def save(self, directory: Path, name: str) -> list[Path]:
        files = {f"{name}.csv": self.csv(), f"{name}.md": self.markdown(), f"{name}.tex": self.latex()}
        for file, text in files.items():
            write_atomically(directory / file, text)
        return [directory / file for file in files]


def show(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float) and abs(value) < 1000:
        return f"{value:.3g}" if abs(value) < 100 else f"{value:.0f}"
    if isinstance(value, float) and abs(value) >= 1e9:
        return f"{value:.3g}"
    if isinstance(value, int | float):
        return f"{value:,.0f}"
    return " ".join(str(value).split())


def count(number: int, one: str, many: str) -> str:
    return f"{number:,} {one if number == 1 else many}"


def _markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", text)


def _inert(value: Any) -> Any:
    """Spreadsheets run text that starts like a formula."""
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")) else value
