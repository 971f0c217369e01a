"""The time from a model's file to a working shield in a fresh process: the first time, and once it has been proved.

    python benchmarks/startup.py [FOLDER]

FOLDER holds the published archives, as for `published.py`. Times are CPU times, with those of the checker's process.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

TASKS = [*((task, "ljsl") for task in ("cacc", "goal10", "traffic", "crowd", "slope")), ("goal10", "ljsl-braking")]
SEED = 100


def cases(folder):
    """By title: the model, the arguments of `from_model`, and a function that makes the environment."""
    from _adversary import ROOT, task_env, task_file
    from published import PUBLISHED, published_cases

    found = {}
    for task, method in TASKS:
        settings = dict(task_file(task)["shields"][method])
        model = ROOT / settings.pop("model")
        found[f"`{model.name}`"] = model, settings, lambda task=task: task_env(task)
    for case in published_cases(folder or PUBLISHED):
        settings = {"values": case.values, "entry": case.entry, "actions": case.actions}
        found[case.title] = case.model, settings, lambda case=case: case.simulator(case.values, seed=SEED)
    return {title: case for title, case in found.items() if case[0].exists()}


def now():
    return time.process_time() + sum(os.times()[2:4])


def job(title, folder):
    """The first time is that of Python's start and of all imports, NumPy's and Gymnasium's too."""
    import proofshield.shield.building  # noqa: F401 (`from_model` would import it)
    from proofshield import Shield, ShieldedEnv

    imports = now()
    model, settings, make_env = cases(folder)[title]
    env, start = make_env(), now()
    shield, built = Shield.from_model(model, **settings), now()
    env = ShieldedEnv(env, shield)
    env.action_space.seed(SEED)
    env.reset(seed=SEED)
    env.step(env.action_space.sample())
    print(json.dumps([imports, built - start, now() - built]))


def run(*command):
    start = now()
    return subprocess.run(command, check=True, capture_output=True).stdout, now() - start


def explain(model, settings):
    roles = (key for key in ("actions", "for_each", "hidden") if key in settings)
    options = [f"--{key.replace('_', '-')}={','.join(settings[key])}" for key in roles]
    options += [f"--entry={settings['entry']}"] if settings.get("entry") else []
    return run(Path(sys.executable).with_name("proofshield"), "explain", model, *options)[1]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--job", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.job:
        return job(options.job, options.folder)
    print("| Model | First time, in all | Imports | `from_model` | Wrapper and first step | In all | `explain` |")
    print("| --- " * 7 + "|")
    for title, (model, settings, _) in cases(options.folder).items():
        with tempfile.TemporaryDirectory() as os.environ["XDG_CACHE_HOME"]:
            first, *later = (json.loads(run(sys.executable, *sys.argv, "--job", title)[0]) for _ in range(4))
            parts = map(median, zip(*later, strict=True))
            times = sum(first), *parts, median(map(sum, later)), explain(model, settings)
        print(f"| {title} | {' | '.join(f'{each:.2f}' for each in times)} |", flush=True)


if __name__ == "__main__":
    main()
