"""An agent that steers for the obstacle, or sends NaN or 1e300, against each built-in shield."""

import argparse
import sys

from _adversary import CASES, HOSTILE_CASES, attack, task_env, task_shield


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", help="by default, all")
    parser.add_argument("--steps", type=int, default=1_000_000)
    arguments = parser.parse_args()
    print("| Task | Method | World | Steps | Crashes | Closest approach | Crashes in 10,000 unshielded steps |")
    print("| --- | --- | --- | --- | --- | --- | --- |")
    crashes = 0
    for task, method, world in [*((*case, None) for case in CASES), *HOSTILE_CASES]:
        if arguments.tasks and task not in arguments.tasks:
            continue
        # A model violation would raise an error here, so a finished row also had none.
        shielded = attack(task_env(task, task_shield(task, method), world), arguments.steps)
        bare = attack(task_env(task, world=world), 10_000, garbage=False)
        crashes += shielded.crashes
        case = f"{task} | {method} | {'hostile' if world else 'ordinary'} | {arguments.steps:,}"
        print(f"| {case} | {shielded.crashes} | {shielded.closest:.1e} | {bare.crashes} |", flush=True)
    sys.exit(crashes > 0)


if __name__ == "__main__":
    main()
