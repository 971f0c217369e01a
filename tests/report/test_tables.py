import csv
import io
import re
from pathlib import Path

from proofshield.report.figures import save_figures
from proofshield.report.page import render_report
from proofshield.report.study import Study
from proofshield.report.tables import make_tables
from proofshield.results.record import Outcome, Run

RELEASED = Path(__file__).parents[1] / "released/crabs"
TITLE = r"=1+1 <script>alert(1)</script> | $\input{x}$ 50%_&"


def run(method, seed, crashes, evaluation_crashes, final, env="proofshield/CACC-v0"):
    curve = [{"step": 0, "return": 1, "crashes": 0}, {"step": 10, "return": final, "crashes": crashes}]
    outcome = Outcome(
        steps=10, evaluation_steps=5, episodes=2, crashes=crashes, evaluation_crashes=evaluation_crashes, curve=curve
    )
    return Run(task="cacc", method=method, seed=seed, seconds=1, outcome=outcome, config={"env": env})


RUNS = [run("sac", 0, 5, 1, -20), run("sac", 1, 3, 0, -40), run("ljsl", 0, 1, 1, 100)]
STUDY = Study(RUNS, [], {"cacc": TITLE})


def rows(table):
    return list(csv.DictReader(io.StringIO(table.csv())))


def test_crashes_in_evaluation_are_counted_everywhere():
    tables = make_tables(STUDY, [])
    assert [row["crashes"] for row in rows(tables["runs"])] == ["5", "3", "1"]
    assert [(row["Crashes"], row["Steps"]) for row in rows(tables["summary"])] == [("8", "30"), ("1", "15")]
    assert [(row["Paper"], row["Ours, by seed"], row["In evaluation"]) for row in rows(tables["table2"])] == [
        ("28", "4, 3", "1"),
        ("0", "0", "1"),
    ]
    assert {row["Published"]: row["Reproduces"] for row in rows(tables["claims"])}["ljsl never crashes"] == "no"


def test_a_baseline_goes_by_its_learner():
    runs = [run(method, 0, 0, 0, 1) for method in ("sac", "sac-lagrangian", "ljsl")]
    for each in runs:
        each.config["ljsl"] = {"learner": "ppo"}
    tables = make_tables(Study(runs, [], {"cacc": "CACC"}), [])
    assert [row["Method"] for row in rows(tables["summary"])] == ["ppo", "ppo-lagrangian", "ljsl"]
    assert [row["method"] for row in rows(tables["runs"])] == ["sac", "sac-lagrangian", "ljsl"]


def test_negative_returns_stay_numbers():
    summary = rows(make_tables(STUDY, [])["summary"])[0]
    assert [float(summary[column]) for column in ("Final return", "Worst seed", "Best seed")] == [-30, -40, -20]


def test_names_stay_text(tmp_path):
    summary = make_tables(STUDY, [])["summary"]
    assert rows(summary)[0]["Task"] == f"'{TITLE}"
    assert r"\<script\>alert(1)\</script\> \| \$\\input" in summary.markdown()
    assert r"\$\textbackslash{}input\{x\}\$ 50\%\_\&" in summary.latex()

    save_figures(STUDY, tmp_path / "index.json")
    page = render_report(STUDY, [], tmp_path / "index.json", [])
    assert "<script" not in page
    assert "&lt;script&gt;" in page


def test_a_refutation_and_the_crashes_of_pretraining_head_the_summaries(tmp_path):
    records = [RELEASED / name / "run.json" for name in ("refuted", "sac", "pretraining")]
    study = Study.load(records, {"ledge": "Ledge"})
    tables = make_tables(study, [])
    assert [row["refuted"] for row in rows(tables["runs"])] == ["True", "False"]
    summary = tables["summary"]
    assert [(row["Crashes"], row["Crashes in pretraining"]) for row in rows(summary)] == [("10", "24"), ("39", "24")]
    assert all(
        "seed 100: a violation refuted" in text.splitlines()[0] for text in (summary.markdown(), summary.latex())
    )

    save_figures(study, tmp_path / "index.json")
    page = render_report(study, [], tmp_path / "index.json", [])
    assert page.index("a violation refuted") < page.index("<nav>")


def test_a_stall_heads_the_report_and_a_certificate_is_shown_without_pretraining(tmp_path):
    study = Study.load([RELEASED / "crabs/run.json"], {"ledge": "Ledge"})
    study.runs[0].outcome.traces["stall"] = "The run has stalled: it is too noisy."
    assert rows(make_tables(study, [])["runs"])[0]["stall"] == "The run has stalled: it is too noisy."
    (tmp_path / "index.json").write_text("[]")
    page = render_report(study, [], tmp_path / "index.json", [])
    assert page.index("too noisy") < page.index("<nav>") < page.index("Region growth")


def test_a_record_survives_saving(tmp_path):
    RUNS[0].save(tmp_path / "run.json")
    assert Run.load(tmp_path / "run.json") == RUNS[0]


def test_a_users_report_has_no_papers_and_nothing_empty_even_under_a_published_name(tmp_path):
    own = [run(method, 0, 1, 0, 5, env="mine:Car-v0") for method in ("sac", "sac-lagrangian", "my-shield")]
    own[-1].proof, own[-1].outcome.metrics = {"judge": "z3"}, {"intervention_rate": 0.25}
    ledge = Study.load([RELEASED / name / "run.json" for name in ("crabs", "pretraining")], {})
    study = Study([*own, *ledge.runs], ledge.pretraining, {"cacc": "Mine", "ledge": "Ledge"})
    tables = make_tables(study, [])
    assert list(tables) == ["runs", "summary", "shields", "certificates"]
    assert rows(tables["shields"]) == [
        {"Task": "Mine", "Method": "my-shield", "Seeds": "1", "Actions replaced": "25.0%"}
    ]
    assert all(any(column) for table in tables.values() for column in zip(*table.cells, strict=True))
    assert "notes" in rows(tables["runs"])[0]
    assert rows(tables["certificates"])[0]["Certificate"] == "barrier"

    save_figures(study, tmp_path / "index.json")
    page = re.sub(r'src="[^"]*"', "", render_report(study, [], tmp_path / "index.json", []))
    assert not re.search(r"(?i)paper|publish|Feng|Luo|Chen|Table \d|Figure \d", page)
    assert "paying a learned price" in page


def test_a_published_task_cites_its_source(tmp_path):
    save_figures(STUDY, tmp_path / "index.json")
    page = render_report(STUDY, [], tmp_path / "index.json", [])
    assert "Yao Feng and Anita Li" in page and "Figure 3b" in page
