"""Features of the Python interface and the wrappers, at a usual size and at ten times that. Times are CPU times."""

import argparse
import os
import resource
import tempfile
import time
from functools import partial
from itertools import cycle
from pathlib import Path

import gymnasium as gym
import numpy as np
import torch
from _adversary import task_env, task_shield
from _tanks import tanks

from proofshield import Shield, ShieldedEnv, ShieldedVectorEnv, check, load_agent, train

SEED = 100


def seconds(call, number=1):
    """For each call, with the child processes that have ended."""
    start = time.process_time() + sum(os.times()[2:4])
    for _ in range(number):
        call()
    return (time.process_time() + sum(os.times()[2:4]) - start) / number


class Replay(gym.Env):
    """Gives the states of a list in turn, whatever the action is."""

    def __init__(self, states, action_space):
        self.states, self.action_space, self.observation_space = states, action_space, gym.spaces.Discrete(1)

    def reset(self, *, seed=None, options=None):
        self._states = cycle(self.states)
        return 0, {"state": next(self._states)}

    def step(self, action):
        return 0, 0.0, False, False, {"state": next(self._states)}


def repeated(call, number=300):
    seconds(call, 2)  # Kernels are compiled when they are first needed.
    return seconds(call, number)


def tank_model(directory, count):
    (path := Path(directory, f"{count}.kyx")).write_text(tanks(count))
    return path


def tank_state(count):
    return {f"{name}{index}": value for index in range(count) for name, value in (("h", 0.5), ("f", 0.0))} | {"t": 1.0}


def proving(directory, count):
    return seconds(partial(check, tank_model(directory, count)))


def first_shield(directory, count):
    """With nothing in the cache, up to the end of the first step."""
    os.environ["XDG_CACHE_HOME"], before = directory, os.environ.get("XDG_CACHE_HOME", "")
    try:
        return seconds(lambda: tank_step(directory, count)())
    finally:
        os.environ["XDG_CACHE_HOME"] = before


def tank_step(directory, count, **options):
    shield = Shield.from_model(tank_model(directory, count), **options)
    env = ShieldedEnv(Replay([tank_state(count)], gym.spaces.Box(-1, 1, (count,))), shield, shield.actions)
    env.reset()
    return partial(env.step, np.zeros(count, np.float32))


def noisy_step(directory, count):
    return repeated(tank_step(directory, count, noise={f"h{index}": 1e-3 for index in range(count)}))


def hidden_step(directory, count):
    return repeated(tank_step(directory, count, hidden=[f"f{index}" for index in range(count)]))


def saving_and_loading(directory, count):
    shield = Shield.from_model(tank_model(directory, count))
    return repeated(lambda: Shield.loads(shield.dumps()), 20)


def choices(directory, count, is_masked):
    """A fifth of the choices are refused, and the agent proposes the worst."""
    table = [{"u0": float(inflow)} for inflow in np.arange(count) / (count / 2) - 1]
    shield = Shield.from_model(tank_model(directory, 1))
    env = ShieldedEnv(Replay([tank_state(1)], gym.spaces.Discrete(count)), shield, table)
    env.reset()
    return repeated(env.action_masks if is_masked else partial(env.step, count - 1))


def obstacles(directory, count, change):
    """The robot of `crowd` stands, among obstacles that move, or of which one leaves or enters in each step."""
    world = task_env("crowd")
    world.reset(seed=SEED)
    state = world.step(np.float32([0, 0]))[-1]["state"]
    names, random = world.unwrapped.model_actions, np.random.default_rng(SEED)
    crowd = {name: random.uniform(5, 5 + count**0.5, count) for name in ("ox", "oy")}
    if change == "ids":
        crowd["obstacle_ids"] = np.arange(count)
    other = {name: values[1:] if change else values + 0.01 for name, values in crowd.items()}
    env = ShieldedEnv(Replay([state | crowd, state | other], world.action_space), task_shield("crowd", "ljsl"), names)
    env.reset()
    return repeated(partial(env.step, np.float32([0, 0])), 100)


def vector(directory, count, is_making):
    """What the shield adds."""
    bare, inner = (gym.vector.SyncVectorEnv([partial(task_env, "goal10")] * count) for _ in range(2))
    make = partial(ShieldedVectorEnv, inner, task_shield("goal10", "ljsl"))
    if is_making:
        return repeated(make, 3)
    times = []
    for env in bare, make():
        env.reset(seed=SEED)
        times.append(repeated(partial(env.step, np.zeros((count, 2), np.float32)), 50))
    return times[1] - times[0]


def training(directory, steps, task, method, learner):
    settings = {"steps": steps, "evaluate_every": steps, "evaluation_episodes": 1, "final_episodes": 1}
    return seconds(partial(train, task, method, SEED, directory=directory, ljsl=settings | {"learner": learner}))


def agent(directory, width, is_loading):
    settings = {"steps": 2, "evaluation_episodes": 1, "final_episodes": 1, "sac": {"hidden": [width, width]}}
    train("goal10", "ljsl", SEED, directory=directory, ljsl=settings)
    if is_loading:
        return repeated(lambda: load_agent(directory).protect(task_env("goal10")), 3)
    return repeated(partial(load_agent(directory).act, task_env("goal10").reset(seed=SEED)[0]))


def trainer(*arguments):
    return lambda directory, steps: training(directory, steps, *arguments)


WORK = [
    ("`check`", "tanks", 2, proving),
    ("The first shield of a model, with its first step", "tanks", 2, first_shield),
    ("`dumps` and `loads` of a shield that is in memory", "tanks", 2, saving_and_loading),
    ("A step with `noise`", "tanks", 2, noisy_step),
    ("A step with `hidden` flows", "tanks", 2, hidden_step),
    ("A step with a `Discrete` action that is replaced", "choices", 10, partial(choices, is_masked=False)),
    ("`action_masks`", "choices", 10, partial(choices, is_masked=True)),
    ("A step in which obstacles move", "obstacles", 20, partial(obstacles, change=None)),
    ("A step in which one comes or goes, with `obstacle_ids`", "obstacles", 20, partial(obstacles, change="ids")),
    ("The same without them", "obstacles", 20, partial(obstacles, change="guessed")),
    ("Making a `ShieldedVectorEnv`", "environments", 8, partial(vector, is_making=True)),
    ("Its step, beyond that of the environments", "environments", 8, partial(vector, is_making=False)),
    ("`load_agent` and `protect`, for SAC", "units a layer", 64, partial(agent, is_loading=True)),
    ("Its `act`", "units a layer", 64, partial(agent, is_loading=False)),
    ("`train`, SAC shielded on `slope`", "steps", 1000, trainer("slope", "ljsl", "sac")),
    ("`train`, SAC with the Lagrangian on `crowd`", "steps", 1000, trainer("crowd", "sac-lagrangian", "sac")),
    ("`train`, PPO shielded on `traffic`", "steps", 1000, trainer("traffic", "ljsl", "ppo")),
    ("`train`, DQN shielded on `traffic`", "steps", 1000, trainer("traffic", "ljsl", "dqn")),
]


def shown(time):
    unit, scale = ("s", 1) if time >= 0.1 else ("ms", 1e3) if time >= 1e-3 else ("µs", 1e6)
    return f"{time * scale:.{2 if time * scale < 100 else 3}g} {unit}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", default=[""], help="time only the work with one of these in its title")
    words = parser.parse_args().words
    torch.set_num_threads(1)
    print("| Work | Usual size | Time | At ten times the size |\n| --- | --- | --- | --- |")
    for title, unit, size, work in WORK:
        if any(word in title for word in words):
            times = []
            for count in [size // 2] * (unit == "steps") + [size, 10 * size]:  # The first run pays for the imports.
                with tempfile.TemporaryDirectory() as directory:
                    times.append(shown(work(directory, count)))
            print(f"| {title} | {size:,} {unit} | {times[-2]} | {times[-1]} |", flush=True)
    print(f"\nPeak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MB")


if __name__ == "__main__":
    main()
