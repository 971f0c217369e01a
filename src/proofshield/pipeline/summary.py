"""The last words of `proofshield run`: what went wrong, the crash table, and where the report is."""

import csv
import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import rich.box
import rich.console
import rich.table

from proofshield.pipeline.console import Failure, make_screen
from proofshield.pipeline.steps import REPORT, RUNS_TABLE, Step
from proofshield.pipeline.survey import Survey

_CRASH_TABLE = Path(RUNS_TABLE).with_name("summary.csv")
_MOST_CHANGES = 10
_PLAIN_WIDTH = 200
"""A file or a pipe has no width of its own."""


def summarise(survey: Survey, done: Sequence[Step], failures: Sequence[Failure], directory: Path) -> None:
    """`directory` is the working directory, as the user named it."""
    screen = make_screen()
    screen.print()
    for alarm in survey.alarms:
        screen.print(alarm, style="bold red")
    for failure in failures:
        screen.print(f"FAILED: {failure.step.label}. Its log is {directory / failure.log}", style="bold red")
    if edited := sorted({name for step in done for name in survey.changes.get(step.output, ())}):
        screen.print(f"Changed while the jobs ran: {', '.join(edited)}. Run again to catch up.", style="bold yellow")

    if RUNS_TABLE in survey.current and _CRASH_TABLE.is_file():
        for stall in _stalls():
            screen.print(stall, style="bold yellow")
        _print_table(screen, _CRASH_TABLE)
    if REPORT in survey.current:
        screen.print(f"The results are in {directory / REPORT}")
    elif Path(REPORT).exists():
        screen.print(f"{directory / REPORT} is from an earlier run, and is not current.", style="yellow")


def print_changes(survey: Survey) -> None:
    """Why jobs run again though their settings are the same. Snakemake can only say that they are forced."""
    changes = Counter(name for output in survey.pending for name in survey.changes.get(output, ()))
    for name, count in changes.most_common(_MOST_CHANGES):
        print(f"Changed: {name}, used by {count} of the jobs", file=sys.stderr)


def _stalls() -> list[str]:
    with Path(RUNS_TABLE).open(encoding="utf-8", newline="") as file:
        stalled = [row for row in csv.DictReader(file) if row.get("stall")]
    return [f"STALLED: {row['task']} {row['method']} seed {row['seed']}: {row['stall']}" for row in stalled]


def _print_table(screen: rich.console.Console, path: Path) -> None:
    with path.open(encoding="utf-8", newline="") as file:
        header, *rows = csv.reader(file)
    table = rich.table.Table(*header, box=rich.box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for column in table.columns:
        column.overflow = "fold"
    for row in rows:
        table.add_row(*map(_rounded, row))
    if not screen.is_terminal:
        screen.width = _PLAIN_WIDTH
    screen.print(table)
    screen.print()


def _rounded(cell: str) -> str:
    """The file keeps every digit."""
    try:
        return cell if cell.isdigit() else f"{float(cell):.3g}" if abs(float(cell)) < 100 else f"{float(cell):,.0f}"
    except ValueError:
        return cell
