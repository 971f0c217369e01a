"""One self-contained page with all results."""

import base64
import json
from collections.abc import Iterable
from pathlib import Path

from jinja2 import Environment, StrictUndefined

from proofshield.report.formats import Table
from proofshield.report.papers.published import PUBLISHED, published_figure
from proofshield.report.papers.tables import paper_tables
from proofshield.report.study import Study, method_of_run, shown_method
from proofshield.report.tables import make_tables

_ANIMATION = "Episodes of evaluation, redrawn from the runs' records."


def render_report(study: Study, proofs: Iterable[Path], index: Path, animations: Iterable[Path]) -> str:
    figures = [
        entry
        | {
            "source": _embed(index.with_name(f"{entry['name']}.png")),
            "published": published_figure(study, entry["task"], entry["kind"]),
        }
        for entry in json.loads(index.read_text())
    ]
    figures += [
        {"task": path.stem, "source": _embed(path), "caption": _ANIMATION, "published": None} for path in animations
    ]
    tables = make_tables(study, proofs)
    template = Path(__file__).with_name("page.html.jinja").read_text(encoding="utf-8")
    return (
        Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
        .from_string(template)
        .render(
            study=study,
            methods=_methods(study),
            tables=tables,
            figures=figures,
            comparisons=[tables[name] for name in paper_tables(study) if name in tables],
            sources=PUBLISHED.sources,
            origins=_origins(study),
        )
    )


def _methods(study: Study) -> dict[str, list[str]]:
    """Each description, and the names of the methods that it fits."""
    names: dict[str, list[str]] = {}
    for name, description in dict.fromkeys((shown_method(run), method_of_run(run).description) for run in study.runs):
        names.setdefault(description, []).append(name)
    return names


def _origins(study: Study) -> Table:
    facts: dict[str, dict[str, None]] = {}
    for run in study.runs:
        for name, value in (run.packages | run.hardware).items():
            facts.setdefault(name, {})[value] = None
    rows = [{"What": name, "Value": "; ".join(values)} for name, values in facts.items()]
    return Table("Software and hardware", "Each run's own record, run.json, also holds its settings.", rows)


def _embed(image: Path) -> str:
    return f"data:image/{image.suffix[1:]};base64,{base64.b64encode(image.read_bytes()).decode()}"
