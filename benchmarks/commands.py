"""The commands that users type, and how the workflow grows with the work. Times include the start of the process."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

ROOT = Path(__file__).parents[1]


def measure(*arguments, directory=ROOT):
    """Wall seconds, CPU seconds, and the peak megabytes of the largest process."""
    start = time.perf_counter()
    with tempfile.TemporaryFile("w+") as log:
        command = [Path(sys.executable).with_name("proofshield"), *arguments]
        _, status, usage = os.wait4(subprocess.Popen(command, cwd=directory, stdout=log, stderr=log).pid, 0)
        if status:
            log.seek(0)
            sys.exit(log.read())
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def show(label, *arguments, directory=ROOT, rounds=1):
    wall, cpu, megabytes = map(
        median, zip(*(measure(*arguments, directory=directory) for _ in range(rounds)), strict=True)
    )
    print(f"| {label} | {wall:.2f} | {cpu:.2f} | {megabytes:.0f} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--no-default-run", action="store_true", help="leave out the row that takes minutes")
    options = parser.parse_args()
    print("| Work | Wall, s | CPU, s | Peak MB |\n| --- | --- | --- | --- |")
    show("`proofshield --help`", "--help", rounds=5)
    for model in sorted((ROOT / "proofs").glob("*.kyx")):
        show(f"`proofshield check {model.name}`", "check", model)

    with tempfile.TemporaryDirectory() as directory:
        show("`proofshield init`", "init", project := Path(directory, "project"))
        seeds = "--config", "seeds=[100]"
        show("`proofshield run` in that project, with one seed", "run", *seeds, directory=project)
        show("The same again, with nothing to do", "run", *seeds, directory=project)
        show("`proofshield clean`", "clean", directory=project)

    with tempfile.TemporaryDirectory() as directory:
        if not options.no_default_run:
            show("`proofshield run`", "run", "--cores", "2", directory=directory)
        for count in 3, 30:
            seeds = f"seeds={list(range(count))}"
            show(
                f"Dry run of `full`, {count} seeds", "run", "-n", "--config", "preset=full", seeds, directory=directory
            )
        thousand = f"seeds={list(range(1000))}"
        show("Dry run of `default`, 1,000 seeds", "run", "-n", "--config", thousand, directory=directory)
        for steps in 10_000, 100_000:
            tasks = {"goal10": {"methods": ["ljsl"], "seeds": [100], "ljsl": {"steps": steps}}}
            job = "results/runs/goal10/ljsl/100/run.json", "--config", f"tasks={json.dumps(tasks)}"
            show(f"One `goal10` job of {steps:,} shielded steps", "run", *job, directory=directory)


if __name__ == "__main__":
    main()
