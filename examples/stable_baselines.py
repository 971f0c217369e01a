"""Train a Stable-Baselines3 agent behind a shield, save both, and run them again.

python examples/stable_baselines.py [--steps N] [--output DIRECTORY]
"""

import argparse
from pathlib import Path

import gymnasium as gym
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import BaseCallback

from proofshield import Shield, ShieldedEnv

MODEL = Path(__file__).parents[1] / "proofs" / "cacc.kyx"


class CountCrashes(BaseCallback):
    crashes = 0

    def _on_step(self):
        self.crashes += sum(int(info["cost"]) for info in self.locals["infos"])
        return True


def make_env(shield):
    # The shield sees the model's units, so a wrapper that rescales actions goes above it.
    shielded = ShieldedEnv(gym.make("proofshield/Dock-v0"), shield)
    return gym.wrappers.RescaleAction(shielded, -1.0, 1.0)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=10_000)
    parser.add_argument("--output", type=Path, default=Path("results/stable_baselines"))
    options = parser.parse_args()

    env = make_env(Shield.from_model(MODEL, values={"T": 0.1, "k": 2, "A": 10, "B": 10}))
    counter = CountCrashes()
    agent = PPO("MlpPolicy", env, n_steps=512, seed=0, device="cpu").learn(options.steps, callback=counter)
    print(f"Crashes in {agent.num_timesteps} training steps: {counter.crashes}")

    # The wrapper's own copy of the shield holds the learned limits.
    env.get_wrapper_attr("shield").save(options.output / "shield.json")
    agent.save(options.output / "agent.zip")

    shield, agent = Shield.load(options.output / "shield.json"), PPO.load(options.output / "agent.zip", device="cpu")
    env = make_env(shield)
    (observation, _), total, ended = env.reset(seed=0), 0.0, False
    while not ended:
        observation, reward, terminated, truncated, _ = env.step(agent.predict(observation, deterministic=True)[0])
        total, ended = total + reward, terminated or truncated
    print(f"After loading: return {total:.1f}, limits {shield.parameters}")


if __name__ == "__main__":
    main()
