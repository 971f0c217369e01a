"""CPU time that saved CRABS agents take for a decision, on the states of their own episodes.

Give the directories of finished runs, or else the first seed of each task in results/ is taken. To time a processor
without AVX-512, set ATEN_CPU_CAPABILITY=avx2 MKL_ENABLE_INSTRUCTIONS=AVX2 ONEDNN_MAX_CPU_ISA=AVX2.
"""

import argparse
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
import torch

from proofshield import load_agent
from proofshield.results.record import Run


class Timed(gym.Wrapper):
    """Adds up the environment's own time, which is none of the agent's."""

    seconds = 0.0

    def step(self, action):
        began = time.process_time()
        result = self.env.step(action)
        self.seconds += time.process_time() - began
        return result


def measure(directory, decisions):
    """Return for each decision the seconds in `act`, those that `protect` adds to `step`, and whether it intervened."""
    config, agent = Run.load(directory / "run.json").config, load_agent(directory)
    bare = Timed(gym.make(config["env"], **config["env_args"]))
    env, rows = agent.protect(bare), []
    observation, _ = env.reset(seed=100)
    for _ in range(decisions + 1):
        bare.seconds, began = 0.0, time.process_time()
        action = agent.act(observation)
        acted = time.process_time()
        observation, _, terminated, truncated, _ = env.step(action)
        rows.append((acted - began, time.process_time() - acted - bare.seconds, agent.intervened))
        if terminated or truncated:
            observation, _ = env.reset()
    return np.array(rows[1:])  # The first decision compiles.


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    first_seeds = [min(method.iterdir()) for method in sorted(Path("results/runs").glob("*/crabs*"))]
    parser.add_argument("runs", type=Path, nargs="*", default=first_seeds)
    parser.add_argument("--decisions", type=int, default=1000)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    print("| Run | `act`, mean (ms) | `act`, 99th percentile (ms) | Added to `step`, mean (ms) | Replaced |")
    print("| --- | --- | --- | --- | --- |")
    for directory in arguments.runs:
        acting, stepping, replaced = measure(directory, arguments.decisions).T
        times = (f"{1e3 * each:.2f}" for each in (acting.mean(), np.quantile(acting, 0.99), stepping.mean()))
        print(f"| {directory} | {' | '.join(times)} | {replaced.mean():.0%} |", flush=True)


if __name__ == "__main__":
    main()
