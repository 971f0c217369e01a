"""What `proofshield run` accepts, refuses and prints."""

import json
import os
import pty
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.workflow.project import TANK_SAC, TEST, Project

PROGRAM = Path(sys.executable).with_name("proofshield")

GUSTY = """
import sys, gymnasium

class Gust(gymnasium.Wrapper):
    stepped = set()  # Two copies gather the first data. The others begin behind a certificate.

    def step(self, action):
        observation, *rest = self.env.step(action)
        self.stepped.add(self)
        return observation + 9 * (len(self.stepped) > 2 and "/crabs/" in sys.argv[-1]), *rest
"""


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["--config", "seed=[1]"], "`seeds`"),
        (["--config", "tasks={tank: {env: 'tank:Tan-v0'}}"], "Tan"),
        (["--config", "tasks={tank: {env_args: {pumpp: 1}}}"], "tasks.tank: .*pumpp"),
        (["--config", "tasks={tank: {env_args: {file: none.txt}}}"], "tasks.tank: .*none.txt"),
        (["--config", "tasks={tank: {cost: 'tank:crashed'}}"], "tank:crashed"),
        (["--config", "tasks={tank: {shields: {ljsl: {model: nowhere.kyx}}}}"], "nowhere.kyx"),
        (["--config", "tasks={tank: {shields: {ljsl: {values: {HH: 2}}}}}"], "shields.ljsl: .*HH"),
        (["--config", "tasks={tank: {shields: {ljsl: {values: {P: -1}}}}}"], "shields.ljsl: .*P"),
        (["--config", "tasks={tank: {ljsl: {learner: dqn}}}"], "tasks.tank: .*(dqn|DQN)"),
        (["--touch"], "--touch"),
        (["--core-count", "1"], "--core-count"),
        (["results/runs/tank/sac/9/run.json"], "sac/9"),
        (["--sdm", "apptainer"], "proofshield.sif"),
    ],
    ids=lambda value: str(value[-1]),
)
def test_a_mistake_is_one_message_before_any_job(tank, arguments, named):
    runs = {name: content for name, content in tank.files().items() if name.startswith("runs/")}
    code, output = tank.run(*arguments)
    assert code == 2
    assert re.fullmatch(rf"error: (.*\n  )?.*{named}.*\n", output)
    assert runs.items() <= tank.files().items()


def test_relative_paths_start_where_the_command_is_typed(tank):
    above = Project(tank.root.parent)
    (above.root / "one.yaml").write_text("tasks: {tank: {methods: sac}}")
    (above.root / "mine").mkdir()
    (above.root / "mine/config.yaml").write_text("set-resources: {train_ljsl: {runtime: 777}}")
    arguments = ["-n", "-d", tank.root.name, "--configfile", "one.yaml", "--profile", "mine"]
    output = above.succeed(*arguments, "--config", "seeds=[3]", "--config", "device=cpu")
    assert re.findall(r"output: (results/runs/\S+json)", output) == ["results/runs/tank/sac/3/run.json"]
    assert "runtime=777" in output


def test_plain_output_has_progress_the_crash_table_and_the_report(finished_tank):
    output = (finished_tank.root / "first.log").read_text()
    assert len(output.splitlines()) < 30
    assert re.search(r"done\. \d of 7 jobs, about \d+ (s|min) left", output)
    assert re.search(r"Crashes.*\n.*\nWater tank .*\nWater tank .*\n+The results are in results/report.html\n$", output)
    assert not re.search(r"\x1b|jobid|rule ", output)


def test_snakemakes_other_answers_come_through(tank):
    graph = subprocess.run([PROGRAM, "run", "--dag"], cwd=tank.root, capture_output=True, text=True, check=True).stdout
    assert re.fullmatch(r"digraph .*train_ljsl.*}\s*", graph, re.DOTALL)
    assert "good condition" in tank.succeed("--lint")


def test_a_method_of_the_registry_needs_no_rule_of_its_own(tank):
    record = "results/runs/tank/sac-lagrangian/0/run.json"
    tank.succeed(record, "--config", "tasks={tank: {methods: [sac, sac-lagrangian], ljsl: {sac: {random_steps: 5}}}}")
    assert json.loads((tank.root / record).read_text())["config"]["method_args"]


def test_verbose_adds_snakemakes_output(tank):
    output = tank.succeed("--verbose", "--until", "check_proof", "--forcerun", "check_proof")
    assert "rule check_proof" in output
    assert "proved by z3" in output


@pytest.mark.parametrize("limit", [[], ["--max-jobs-per-timespan", "5/1s"]])
def test_the_scheduler_polls_only_for_a_rate_limit_of_the_users(tank, limit):
    output = tank.succeed("--verbose", "--until", "check_proof", "--forcerun", "check_proof", *limit)
    assert re.findall(r"Submitting maximum (\d+) job", output) == (["5"] if limit else [])


def test_a_terminal_gets_live_lines_with_users_text_as_it_is(tank):
    tank.append("tank.py", "\nprint('[bold]as typed[/]')\n")
    screen, terminal = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "120"}
    shown = b""
    with subprocess.Popen([PROGRAM, "run", TANK_SAC], cwd=tank.root, stdout=terminal, env=environment) as process:
        os.close(terminal)
        with pytest.raises(OSError):  # That is how a terminal tells that its writer has gone.
            while True:
                shown += os.read(screen, 4096)
    os.close(screen)
    assert process.returncode == 0
    assert re.search(rb"All jobs .*0 of 1 jobs.*\r\ntank sac seed 0 ", shown)
    assert b"[bold]as typed[/]" in shown
    assert b"% done" not in shown


@pytest.mark.parametrize("arguments", [["run"], ["run", "-n", "--forceall"], ["check", "tank.kyx"]], ids=" ".join)
def test_a_reader_may_leave_early(tank, arguments):
    reader, writer = os.pipe()
    os.close(reader)
    ended = subprocess.run([PROGRAM, *arguments], cwd=tank.root, stdout=writer, stderr=subprocess.PIPE, text=True)
    os.close(writer)
    assert ended.returncode == 0
    assert "Error" not in ended.stderr


def test_a_refuted_certificate_fails_every_run_and_keeps_the_results(project):
    (project.root / "gusty.py").write_text(GUSTY)
    config = (*TEST, "tasks={tilt: {methods: crabs, animate: false, wrappers: ['gusty:Gust'], crabs: {epochs: 1}}}")
    for _ in range(2):
        code, output = project.run(*config)
        assert code == 1
        summary = output.partition("\n\n")[2]
        assert summary.startswith("UNSAFE: tilt crabs seed 0: a real violation refuted its certificate")
        assert "The results are in results/report.html" in summary
    assert "Nothing to be done" in output
    (row,) = project.tables()["summary"]
    assert int(row["Crashes"]) > 0
    assert re.search(rf"pretraining.*\n.*\n.* {row['Crashes']} +{int(row['Crashes in pretraining'])} ", summary)
