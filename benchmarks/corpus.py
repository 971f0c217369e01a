"""How many entries of each archive the embedded checker proves, and how fast.

    python benchmarks/corpus.py [ARCHIVE...] [--timeout 10] [--entries]

The ARCH-COMP archives are in the `benchmarks` folder of https://github.com/LS-Lab/KeYmaeraX-projects. Without
arguments it takes those that the tests use, if they are there.
"""

import argparse
import statistics
import subprocess
import sys
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

from proofshield.dl.parser import read_archive
from proofshield.verify.checker import Checker

ROOT = Path(__file__).resolve().parents[1]
STATUSES = ("proved", "refuted", "unknown", "unsupported")


def report_archive(path: Path, timeout: float, each_entry: bool) -> None:
    verdicts = []
    with closing(Checker()) as checker:
        for number, entry in enumerate(read_archive(path)):
            verdicts.append(verdict := checker.check(entry, timeout))
            if each_entry:
                print(number, verdict.status, f"{verdict.seconds:.2f}", entry.name, verdict.detail, file=sys.stderr)
    counts = Counter(verdict.status for verdict in verdicts)
    times = [verdict.seconds for verdict in verdicts if verdict.status == "proved"]
    medians = [statistics.median(verdict.seconds for verdict in verdicts), statistics.median(times) if times else None]
    cells = [path.name, len(verdicts), *(counts[status] for status in STATUSES)]
    print("|", " | ".join([*map(str, cells), *("" if m is None else f"{m:.3f}" for m in medians)]), "|", flush=True)


def time_command(model: Path) -> float:
    """The median wall time of `proofshield check`, process start included."""
    times = []
    for _ in range(5):
        started = time.perf_counter()
        subprocess.run([Path(sys.executable).with_name("proofshield"), "check", model], check=True, capture_output=True)
        times.append(time.perf_counter() - started)
    return statistics.median(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("archives", nargs="*", type=Path)
    parser.add_argument("--timeout", type=float, default=10.0, help="seconds for each entry")
    parser.add_argument("--entries", action="store_true", help="print each verdict to standard error")
    arguments = parser.parse_args()
    print(f"| Archive | entries | {' | '.join(STATUSES)} | median, all (s) | median, proved (s) |\n{'| --- ' * 8}|")
    for path in arguments.archives or sorted(ROOT.parent.glob("shared/corpus/*.kyx")):
        report_archive(path, arguments.timeout, arguments.entries)
    for model in sorted(ROOT.glob("proofs/*.kyx")):
        print(f"proofshield check {model.name}: {time_command(model):.2f} s")


if __name__ == "__main__":
    main()
