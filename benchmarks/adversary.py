"""An agent that steers for the obstacle, or sends NaN or 1e300, against each built-in shield."""

import argparse
import sys

from _adversary import CASES, attack, task_env, task_shield


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=1_000_000)
    steps = parser.parse_args().steps
    print("| Task | Method | Steps | Crashes | Closest approach | Crashes in 10,000 unshielded steps |")
    print("| --- | --- | --- | --- | --- | --- |")
    crashes = 0
    for task, method in CASES:
        # A model violation would raise an error here, so a finished row also had none.
        shielded = attack(task_env(task, task_shield(task, method)), steps)
        bare = attack(task_env(task), 10_000, garbage=False)
        crashes += shielded.crashes
        print(
            f"| {task} | {method} | {steps:,} | {shielded.crashes} | {shielded.closest:.1e} | {bare.crashes} |",
            flush=True,
        )
    sys.exit(crashes > 0)


if __name__ == "__main__":
    main()
