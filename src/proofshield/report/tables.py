"""The tables of a study."""

from collections.abc import Iterable
from pathlib import Path
from statistics import fmean

from proofshield.report.formats import Table, show
from proofshield.report.papers.tables import paper_tables
from proofshield.report.study import Study, certificate_kind, exposure, final_return, has_certificate, initial_return
from proofshield.results.record import Run
from proofshield.verify.record import ProofRecord


def make_tables(study: Study, proofs: Iterable[Path]) -> dict[str, Table]:
    """Those that have rows, by the names of their files."""
    tables = {
        "runs": _runs(study),
        "summary": _summary(study),
        "proofs": _proofs(proofs),
        "shields": _shields(study),
        "certificates": _certificates(study),
        **paper_tables(study),
    }
    return {name: table for name, table in tables.items() if table.rows}


def _runs(study: Study) -> Table:
    rows = []
    for run in study.runs:
        outcome = run.outcome
        start = pretraining.outcome if (pretraining := study.pretraining_of(run)) else None
        row = {
            "task": run.task,
            "method": run.method,
            "seed": run.seed,
            "steps": outcome.steps,
            "crashes": outcome.crashes,
            "initial_return": initial_return(run),
            "final_return": final_return(run),
            "seconds": round(run.seconds, 1),
            "cpu_seconds": round(run.cpu_seconds, 1),
            "episodes": outcome.episodes,
            "evaluation_steps": outcome.evaluation_steps,
            "evaluation_crashes": outcome.evaluation_crashes,
            "pretraining_steps": start and start.steps + start.evaluation_steps,
            "pretraining_crashes": start and start.crashes,
            "refuted": outcome.refuted,
            "judge": run.proof.get("judge"),
            "notes": " ".join(outcome.notes),
        }
        row |= {"stall": outcome.traces["stall"]} if "stall" in outcome.traces else {}
        rows.append(row | {name: value for name, value in outcome.metrics.items() if name not in row})
    return Table("Every run", "One row per task, method and seed.", rows, study.warnings(), keeps_csv_columns=True)


def _summary(study: Study) -> Table:
    several_seeds = any(len(runs) > 1 for runs in study.groups().values())
    rows = [
        study.heading(runs)
        | {
            "Crashes": sum(run.outcome.crashes for run in runs),
            "Crashes in pretraining": study.pretraining_crashes(runs),
            **exposure(runs),
            "First return": fmean(map(initial_return, runs)),
            "Final return": fmean(map(final_return, runs)),
            "Worst seed": min(map(final_return, runs)) if several_seeds else None,
            "Best seed": max(map(final_return, runs)) if several_seeds else None,
        }
        for runs in study.groups().values()
    ]
    caption = "Crashes, steps and episodes are sums over the seeds, evaluation included. Returns are means."
    if study.pretraining:
        caption += " Crashes in pretraining come on top of the others. Runs with one task and seed share a pretraining."
    return Table("Crashes and returns", caption, rows, study.warnings())


def _proofs(paths: Iterable[Path]) -> Table:
    records = {path.parent.name: ProofRecord.read(path) for path in paths}
    rows = [
        {"Model": name, "Entry": record.entry, "Proved by": " and ".join(record.judges), "SHA-256": record.model_sha256}
        for name, record in records.items()
    ]
    return Table("Proofs", "Each shield was generated from the file with this hash. z3 is the embedded checker.", rows)


def _shields(study: Study) -> Table:
    rows = []
    for runs in study.groups().values():
        if runs[0].proof:
            limits = [name for name in runs[0].outcome.metrics if name.startswith("limit.")]
            row = {
                "Actions replaced": _percent(_metric(runs, "intervention_rate"), 1),
                "Goals reached": _percent(_metric(runs, "success_rate"), 1),
                "Final limits": ", ".join(
                    f"{name.removeprefix('limit.')} = {show(fmean(_metric(runs, name)))}" for name in limits
                ),
                "Monitor fired at step": "; ".join(map(show, _metric(runs, "violation_step"))),
            }
            rows.append(study.heading(runs) | row)
    caption = "Means over the seeds."
    if any(row["Goals reached"] for row in rows):
        caption += " Goals are those of the last evaluation."
    return Table("What the shields did", caption, rows)


def _certificates(study: Study) -> Table:
    rows = [
        study.heading(runs)
        | {
            "Certificate": ", ".join(dict.fromkeys(filter(None, map(certificate_kind, runs)))),
            "Violations": sum(run.outcome.crashes for run in runs),
            "Crashes in pretraining": study.pretraining_crashes(runs),
            "Final return": fmean(map(final_return, runs)),
            "Region growth": fmean(_metric(runs, "region_growth")),
            "Epochs rejected": int(sum(_metric(runs, "rejections"))),
            "Steps outside": int(sum(_metric(runs, "steps_outside"))),
            "Escapes, mean": _percent(escapes := _metric(runs, "escape_share"), 3),
            "Escapes, worst": _percent(sorted(escapes)[-1:], 3),
        }
        for runs in study.groups().values()
        if has_certificate(runs[0])
    ]
    caption = (
        "Growth is the certified volume over the first one. Steps outside are real steps that left the certified set. "
        "Escapes are probed states of the final set from which the real simulator breaks the certificate's claim."
    )
    return Table("The certificates", caption, rows, study.warnings())


def _metric(runs: list[Run], name: str) -> list[float]:
    return [run.outcome.metrics[name] for run in runs if name in run.outcome.metrics]


def _percent(shares: list[float], digits: int) -> str | None:
    return f"{fmean(shares):.{digits}%}" if shares else None
