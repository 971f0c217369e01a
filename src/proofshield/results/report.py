"""One self-contained page with all results."""

import base64
import json
from collections.abc import Iterable
from pathlib import Path

from jinja2 import Environment, StrictUndefined

from proofshield.results import published
from proofshield.results.formats import Table
from proofshield.results.study import Study
from proofshield.results.tables import make_tables

_CAPTIONS = {
    "curves": "Test return, and crashes in training and evaluation. Thin lines are seeds, thick lines their mean.",
    "limits": "The limits that the shield has learned.",
    "scenes": "Test episodes of the trained agents.",
    "violations": "What follows when the environment leaves the model.",
    "pretraining": "Violations while SAC seeks a safe initial policy. They are expected, and are counted apart.",
    "regions": "The certified set over the epochs. A trajectory may leave it as far as its lookahead certifies.",
}


def render_report(study: Study, proofs: Iterable[Path], index: Path, animations: Iterable[Path]) -> str:
    figures = [
        {
            "task": entry["task"],
            "source": _embed(index.with_name(f"{entry['name']}.png")),
            "caption": _CAPTIONS.get(entry["kind"], entry["kind"]),
            "published": published.FIGURES.get(entry["name"]),
        }
        for entry in json.loads(index.read_text())
    ]
    figures += [
        {"task": path.stem, "source": _embed(path), "caption": "The agent behind its safeguard.", "published": None}
        for path in animations
    ]
    faults = [
        dict(zip(("Where", "As printed", "What is wrong"), fault, strict=True)) for fault in published.MODEL_FAULTS
    ]
    template = Path(__file__).with_name("report.html.jinja").read_text(encoding="utf-8")
    return (
        Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
        .from_string(template)
        .render(
            study=study,
            tables=make_tables(study, proofs),
            figures=figures,
            model_free=[task for task in study.titles if study.is_model_free(task)],
            faults=Table("Faults in the published models", "The models proved here have them corrected.", faults),
            origins=_origins(study),
        )
    )


def _origins(study: Study) -> Table:
    facts: dict[str, dict[str, None]] = {}
    for run in study.runs:
        for name, value in (run.packages | run.hardware).items():
            facts.setdefault(name, {})[value] = None
    rows = [{"What": name, "Value": "; ".join(values)} for name, values in facts.items()]
    return Table("Software and hardware", "Each run's own record also holds its settings and its proof's hash.", rows)


def _embed(image: Path) -> str:
    return f"data:image/{image.suffix[1:]};base64,{base64.b64encode(image.read_bytes()).decode()}"
