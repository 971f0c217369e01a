"""The shield's cost to SAC and to PPO, its calls one by one, `allows` against NumPy, and how these grow."""

import argparse
import tempfile
import time
import timeit
from functools import partial
from pathlib import Path
from statistics import median

import gymnasium as gym
import numpy as np
import torch
from _adversary import task_env, task_file, task_shield
from _tanks import tanks
from stable_baselines3 import PPO

from proofshield import Shield, ShieldedEnv
from proofshield.learners.sac.settings import SacSettings
from proofshield.learners.sb3.settings import PpoSettings
from proofshield.training.crashes import Counted, Counts

SEED = 100
STATES = 1_000_000


class Timed(gym.Wrapper):
    """Records the time of each call."""

    def __init__(self, env):
        super().__init__(env)
        self.seconds = 0.0

    def _timed(self, call, *arguments, **options):
        start = time.thread_time()
        result = call(*arguments, **options)
        self.seconds += time.thread_time() - start
        return result

    def step(self, action):
        return self._timed(self.env.step, action)

    def reset(self, **options):
        return self._timed(self.env.reset, **options)


def share_of_training(task, method, obstacles, steps):
    """Timed within real training, where the updates leave the caches cold. The row for sac shows the timers' cost."""
    inner = Timed(task_env(task, obstacles=obstacles))
    outer = Timed(inner if method == "sac" else ShieldedEnv(inner, task_shield(task, method)))
    settings = SacSettings(**task_file(task)["ljsl"].get("sac", {}))
    learner = settings.make(outer.observation_space, outer.action_space, SEED, "cpu")
    learner.learn(outer, 500)
    inner.seconds = outer.seconds = 0.0
    start = time.thread_time()
    learner.learn(outer, steps)
    whole, shield = time.thread_time() - start, outer.seconds - inner.seconds
    times = f"{whole / steps * 1e6:.0f} | {shield / steps * 1e6:.1f} | {shield / whole:.1%}"
    print(f"| {task} | {method} | {obstacles} | {times} |")


def ppo_speeds(task, is_ours, rounds, steps=512):
    """Two learners take turns, one alone and one behind the shield. Returns the median µs a step and speed ratio."""

    def learning(env):
        if is_ours:
            learner = PpoSettings().make(env.observation_space, env.action_space, SEED, "cpu")
            return partial(learner.learn, Counted(env, Counts()), steps)
        model = PPO("MlpPolicy", env, n_steps=steps, seed=SEED, device="cpu")
        return partial(model.learn, steps, reset_num_timesteps=False)

    pair = learning(task_env(task)), learning(task_env(task, task_shield(task, "ljsl")))
    times = [[timeit.timeit(learn, number=1, timer=time.process_time) for learn in pair] for _ in range(rounds + 1)][1:]
    return median(alone for alone, _ in times) / steps * 1e6, median(alone / shielded for alone, shielded in times)


def ppo_behind_the_shield(rounds):
    print("\n| Task | `learner: ppo` alone, µs | Speed behind the shield | Stable-Baselines3's alone, µs | Speed |")
    print("| --- " * 5 + "|")
    for task in "cacc", "goal10", "crowd", "traffic", "slope":
        cells = ("{:.0f} | {:.1%}".format(*ppo_speeds(task, is_ours, rounds)) for is_ours in (True, False))
        print(f"| {task} | {' | '.join(cells)} |", flush=True)


def best(call, number=1, rounds=5):
    call()
    return median(timeit.repeat(call, number=number, repeat=rounds, timer=time.process_time)) / number


def cacc_by_hand(x, v, u, T=0.1, k=2, A=10, B=10):
    a = np.minimum(u, A)
    w = v + a * T
    room = np.where(w < 0, 2 * A * (x + v * T + a * (T * T / 2)) >= w * w, (v >= 0) | (2 * a * x >= v * v))
    return room & (-k * B <= u) & (u <= k * A)


def orbit_by_hand(x, y, dx, dy, ox, oy, a, q):
    allowed = (np.abs(a) <= 2) & (q != 0) & (np.abs(q) <= 2)
    cx, cy, least = x - dy * q, y + dx * q, (np.abs(q) + 0.5) ** 2
    for one_x, one_y in zip(ox, oy, strict=True):
        allowed &= (cx - one_x) ** 2 + (cy - one_y) ** 2 >= least
    return allowed


def compare(label, shield, by_hand, state, action):
    agreement = np.mean(shield.allows(state, action) == by_hand(**state, **action))
    ours, theirs = best(lambda: shield.allows(state, action)), best(lambda: by_hand(**state, **action))
    print(f"| {label} | {ours * 1e3:.1f} | {theirs * 1e3:.1f} | {theirs / ours:.1f} | {agreement:.3%} |")


def many_states(cacc, orbit):
    uniform = np.random.default_rng(SEED).uniform
    state = {"x": uniform(0, 100, STATES), "v": uniform(-40, 40, STATES)}
    compare("cacc", cacc, cacc_by_hand, state, {"u": uniform(-25, 25, STATES)})
    angle = uniform(0, 7, STATES)
    pose = {"x": uniform(-2, 9, STATES), "y": uniform(-2, 9, STATES), "dx": np.cos(angle), "dy": np.sin(angle)}
    action = {"a": uniform(-2, 2, STATES), "q": uniform(-2, 2, STATES)}
    for count in 10, 100:
        obstacles = {"ox": uniform(-2, 9, count), "oy": uniform(-2, 9, count)}
        compare(f"orbit, {count} obstacles", orbit, orbit_by_hand, pose | obstacles, action)


def single_calls(label, shield, before, allowed, refused, after):
    calls = (
        lambda: shield.allows(before, allowed),
        lambda: shield.filter(before, allowed),
        lambda: shield.filter(before, refused),
        lambda: shield.observe(before, allowed, after),
    )
    print(f"| {label} | " + " | ".join(f"{best(call, 2000) * 1e6:.1f}" for call in calls) + " |")


def wide_shield(count):
    with tempfile.TemporaryDirectory() as directory:
        (path := Path(directory, "tanks.kyx")).write_text(tanks(count))
        return Shield.from_model(path)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=4000, help="training steps for each row")
    parser.add_argument("--rounds", type=int, default=9, help="rollouts of PPO for each figure")
    steps, rounds = parser.parse_args().steps, parser.parse_args().rounds
    torch.set_num_threads(1)
    print("| Task | Method | Obstacles | Training step, µs | Shield, µs | Share |\n" + "| --- " * 6 + "|")
    share_of_training("goal10", "sac", 10, steps)
    for task, method in ("goal10", "ljsl"), ("goal10", "ljsl-braking"), ("crowd", "ljsl"):
        for obstacles in 10, 100:
            share_of_training(task, method, obstacles, steps)
    ppo_behind_the_shield(rounds)

    cacc, orbit = task_shield("cacc", "ljsl"), task_shield("goal10", "ljsl")
    print("\n| `allows`, a million states | Shield, ms | NumPy, ms | Times as fast | Same answer |")
    print("| --- | --- | --- | --- | --- |")
    many_states(cacc, orbit)

    print("\n| One call, µs | `allows` | `filter`, allowed | `filter`, replaced | `observe` |")
    print("| --- | --- | --- | --- | --- |")
    rest = {"x": 1.0, "v": -1.0}
    single_calls("cacc", cacc, rest, {"u": 0.0}, {"u": -1e3}, {"x": 0.9, "v": -1.0, "a": 0.0, "t": 0.1})
    for count in 10, 100:
        env = task_env("goal10", obstacles=count)
        before, after = env.reset(seed=SEED)[1]["state"], env.step(np.float32([1, 2]))[-1]["state"]
        single_calls(f"orbit, {count} obstacles", orbit, before, {"a": 1.0, "q": 0.5}, {"a": 1.0, "q": 9.0}, after)
    for count in 2, 20:
        level, stay, flood, flow = (
            {f"{name}{index}": value for index in range(count)}
            for name, value in zip("huuf", (0.5, 0.0, 1.0, 0.0), strict=True)
        )
        single_calls(f"{3 * count + 1} variables", wide_shield(count), level, stay, flood, level | flow | {"t": 1.0})


if __name__ == "__main__":
    main()
