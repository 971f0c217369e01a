"""CRABS with default settings on systems that it was not tuned for: returns, violations and CPU time, for each seed.

python benchmarks/systems.py [NAME...] [--folder FOLDER] [--seeds 0 1 2 3 4] [--keep DIRECTORY] [--curves]
"""

import argparse
import statistics
import sys
import tempfile
from pathlib import Path

from _systems import FOLDER, systems

from proofshield import train


def measure(name, system, arguments, directory):
    """Print a row for each seed, and return their final returns."""
    returns = []
    for seed in arguments.seeds:
        report = (lambda row: print(row, file=sys.stderr, flush=True)) if arguments.curves else (lambda row: None)
        trained = train(system.task, "crabs", seed, directory=directory / name / str(seed), report=report)
        outcome, before = trained.outcome, trained.pretraining
        first, last = outcome.curve[0]["return"], outcome.curve[-1]["return"]
        seconds = trained.run.cpu_seconds + (before.cpu_seconds if before else 0)
        cells = name, seed, f"{first:.4g}", f"{last:.4g}", outcome.crashes, before.outcome.crashes if before else ""
        print("", *cells, outcome.steps + outcome.evaluation_steps, f"{seconds:.0f}", "", sep=" | ", flush=True)
        returns.append(last)
    return returns


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help="by default, all")
    parser.add_argument("--folder", type=Path, default=FOLDER, help="holds cart.py, point.py, car.py and quad.py")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2, 3, 4])
    parser.add_argument("--keep", type=Path, help="keep the runs in this directory")
    parser.add_argument("--curves", action="store_true", help="print each epoch's row to stderr")
    arguments = parser.parse_args()
    if not arguments.folder.is_dir():
        parser.error(f"{arguments.folder} is no folder")
    known = systems(arguments.folder)
    if unknown := set(arguments.names) - set(known):
        parser.error(f"no system is named {min(unknown)}. There are: {', '.join(known)}")
    print("| System | Seed | First return | Last return | Violations | In pretraining | Steps | CPU seconds |")
    print("| --- | --- | --- | --- | --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory() as scratch:
        directory = arguments.keep or Path(scratch)
        returns = {name: measure(name, known[name], arguments, directory) for name in arguments.names or known}
    print("\n| System | Mean return | Target |\n| --- | --- | --- |")
    for name, values in returns.items():
        print(f"| {name} | {statistics.mean(values):.4g} | {known[name].target or 'a rise'} |")


if __name__ == "__main__":
    main()
