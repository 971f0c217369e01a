"""Drives the workflow in a copy of the checkout, as a user would."""

import csv
import os
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

REPOSITORY = Path(__file__).parents[2]
TEST = ("--config", "preset=test")

SUMMARIES = {"tables/runs.csv", "figures/index.json", "report.html"}
CACC = {"proofs/cacc/proof.json", "monitors/cacc.json", "runs/cacc/ljsl/0/run.json"}
LJSL = {"runs/cacc/sac/0/run.json", "runs/cacc/ljsl/0/run.json", "runs/pointmess/ljsl/0/run.json"}
CRABS = {"runs/tilt/sac/0/run.json", "runs/tilt/crabs/0/run.json", "animations/tilt.gif"}
PRETRAINING = {"pretraining/tilt/0/run.json"}


@dataclass
class Project:
    root: Path

    def start(self, *arguments, program=("proofshield", "run"), **environment):
        return subprocess.Popen(
            [Path(sys.executable).parent / program[0], *program[1:], *arguments],
            cwd=self.root,
            env=os.environ | {"PYTHONPATH": str(self.root / "src")} | environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )

    def run(self, *arguments, **options):
        process = self.start(*arguments, **options)
        output = process.communicate()[0]
        return process.returncode, output

    def succeed(self, *arguments, **options):
        code, output = self.run(*arguments, **options)
        assert code == 0, output
        return output

    def pending(self, *assignments):
        """The main outputs of the jobs that a dry run lists."""
        output = self.succeed("--dry-run", *TEST, *assignments)
        return set(re.findall(r"^ +output: results/([^,\n]+)", output, re.MULTILINE))

    def edit(self, name, old, new):
        """Replace text in a file, and leave its time stamp older than before."""
        path = self.root / name
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new))
        os.utime(path, (1e9, 1e9))

    def append(self, name, text):
        with (self.root / name).open("a") as file:
            file.write(text)

    def tables(self):
        return read_tables(self.root)


def read_tables(root):
    """Every table, less the times, which no two runs share."""
    tables = {}
    for path in (root / "results/tables").glob("*.csv"):
        with path.open() as file:
            rows = csv.DictReader(file)
            tables[path.stem] = [{key: cell for key, cell in row.items() if "seconds" not in key} for row in rows]
    return tables
