"""Every figure of a study, as PNG and PDF, with an index for the page."""

import io
import json
from collections.abc import Iterator
from pathlib import Path

from matplotlib.figure import Figure

from proofshield.files import write_atomically
from proofshield.report import certificate_figures, shield_figures, style
from proofshield.report.curves import learning_curves
from proofshield.report.episodes import episodes_over_time
from proofshield.report.study import Study, method_of_run
from proofshield.results.record import Run

_DOTS_PER_INCH = 130

_CURVES = "Test return, and crashes in training and evaluation. Thin lines are seeds, thick lines their mean."
_EPISODES = "Each state and action in the last evaluation. If any seed crashed there, that seed is the one shown."

# A method's `figures` name kinds from these two tables. Each is drawn from the runs that name it.
_OF_ONE_TASK = {
    "limits": (shield_figures.limits, "The limits that the shield has learned."),
    "scenes": (shield_figures.scenes, "Episodes of the last evaluation, seen from above."),
    "violations": (shield_figures.violations, "What follows when the environment leaves the model."),
}
_OF_ALL_TASKS = {
    "regions": (
        certificate_figures.certified_regions,
        "The certified set over the epochs, along each axis that safety depends on. A barrier is drawn as an outline, "
        "which a trajectory may leave as far as its lookahead certifies. A rehearsal is drawn as a sample of its "
        "states. A constraint is drawn with the other numbers of the state at their start.",
    ),
    "pretraining": (
        certificate_figures.pretraining_violations,
        "Violations while SAC seeks a safe initial policy, with no protection.",
    ),
}


def save_figures(study: Study, index: Path) -> list[Path]:
    entries, files = [], []
    for task, kind, caption, figure in _figures(study):
        name = f"{task}-{kind}" if task else kind
        for suffix in "png", "pdf":
            image = io.BytesIO()
            metadata = {"CreationDate": None} if suffix == "pdf" else None  # The same runs give the same file.
            figure.savefig(image, format=suffix, dpi=_DOTS_PER_INCH, metadata=metadata)
            figure.set_layout_engine("none")  # solved once is enough
            files.append(index.with_name(f"{name}.{suffix}"))
            write_atomically(files[-1], image.getvalue())
        entries.append({"name": name, "task": task, "kind": kind, "caption": caption})
    write_atomically(index, json.dumps(entries, indent=2))
    return files


def _figures(study: Study) -> Iterator[tuple[str | None, str, str, Figure]]:
    for task, title in study.titles.items():
        for kind, (figure, caption) in _of_task(study, study.of(task)).items():
            style.prefix_title(figure, title)
            yield task, kind, caption, figure
    for kind, (draw, caption) in _OF_ALL_TASKS.items():
        if (runs := _naming(kind, [*study.runs, *study.pretraining])) and (drawn := draw(runs)):
            yield None, kind, caption, drawn


def _of_task(study: Study, runs: list[Run]) -> dict[str, tuple[Figure, str]]:
    colours = style.colours(run.method for run in runs)
    drawn = {"curves": (learning_curves(study, runs, colours), _CURVES)}
    for kind, (draw, caption) in _OF_ONE_TASK.items():
        if figure := draw(_naming(kind, runs), colours):
            drawn[kind] = figure, caption
    if figure := episodes_over_time(runs, colours):
        drawn["episodes" if "scenes" in drawn else "scenes"] = figure, _EPISODES  # Every task has a TASK-scenes.
    return drawn


def _naming(kind: str, runs: list[Run]) -> list[Run]:
    return [run for run in runs if kind in method_of_run(run).figures]
