"""Every figure of a study, as PNG and PDF, with an index for the report."""

import io
import json
from collections.abc import Iterator
from pathlib import Path

from matplotlib.figure import Figure

from proofshield.files import write_atomically
from proofshield.results import crabs_figures, ljsl_figures
from proofshield.results.curves import learning_curves
from proofshield.results.study import Study


def save_figures(study: Study, index: Path) -> list[Path]:
    entries, files = [], []
    for task, kind, figure in _figures(study):
        name = f"{task}-{kind}" if task else kind
        for suffix in "png", "pdf":
            image = io.BytesIO()
            # Without a date, the same runs give the same file.
            figure.savefig(image, format=suffix, dpi=130, metadata={"CreationDate": None} if suffix == "pdf" else None)
            figure.set_layout_engine("none")  # solved once is enough
            files.append(index.with_name(f"{name}.{suffix}"))
            write_atomically(files[-1], image.getvalue())
        entries.append({"name": name, "task": task, "kind": kind})
    write_atomically(index, json.dumps(entries, indent=2))
    return files


def _figures(study: Study) -> Iterator[tuple[str | None, str, Figure]]:
    for task, title in study.titles.items():
        runs = study.of(task)
        yield task, "curves", learning_curves(runs, title)
        for kind, figure in ljsl_figures.figures([run for run in runs if "ljsl" in run.config], title).items():
            yield task, kind, figure
    if study.pretraining:
        yield None, "pretraining", crabs_figures.pretraining_violations(study.pretraining)
    if certified := [run for run in study.runs if run.method == "crabs"]:
        yield None, "regions", crabs_figures.certified_regions(certified)
