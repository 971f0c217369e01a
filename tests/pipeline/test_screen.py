"""What the screen says of a run with a certificate."""

from pathlib import Path
from types import SimpleNamespace

from proofshield.pipeline.steps import RUNS_TABLE
from proofshield.pipeline.summary import summarise
from proofshield.pipeline.training import _Reporter
from proofshield.report.study import Study
from proofshield.report.tables import make_tables

RELEASED = Path(__file__).parents[1] / "released/crabs"


def test_the_progress_line_has_the_columns_that_the_method_has(capsys):
    reporter = _Reporter("run", lambda row: None, SimpleNamespace(save=lambda: None), share=0.5)
    row = {"step": 10, "return": 1.5, "crashes": 0}
    reporter.report(row)
    reporter.report(row | {"epoch": 2, "volume": 0.12345, "replaced": 0.25, "steps_outside": 3, "margin": 1})
    assert capsys.readouterr().out.splitlines() == [
        "run:  step 10  return 1.5  crashes 0  50% done",
        "run:  step 10  return 1.5  crashes 0  epoch 2  set size 0.123  replaced 25%  steps outside 3  50% done",
    ]


def test_a_stall_stands_above_the_crash_table(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    study = Study.load([RELEASED / name / "run.json" for name in ("crabs", "sac")], {"ledge": "Ledge"})
    study.runs[0].outcome.traces["stall"] = "It is too noisy."
    Path(RUNS_TABLE).parent.mkdir(parents=True)
    for name, table in make_tables(study, []).items():
        Path(RUNS_TABLE).with_name(f"{name}.csv").write_text(table.csv())
    summarise(SimpleNamespace(alarms=[], current=[RUNS_TABLE]), [], [], Path())
    stall, header, *_ = capsys.readouterr().out.strip().splitlines()
    assert (stall, header.split()[0]) == ("STALLED: ledge crabs seed 100: It is too noisy.", "Task")
