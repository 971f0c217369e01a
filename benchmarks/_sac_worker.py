"""Trains one library's SAC in this process, on one core, and prints what it measured as JSON.

All three get the same networks, batch, learning rate, first temperature, warm-up and one update per step.
"""

import argparse
import json
import os
import resource
import time

RANDOM_STEPS = 200
LEARNING_RATE = 1e-3
UNTIMED_STEPS = 300


def ours(env, width, batch, seed):
    from proofshield.learners.sac.settings import SacSettings
    from proofshield.training.crashes import Counted, Counts

    settings = SacSettings(
        hidden=(width, width), batch=batch, learning_rate=LEARNING_RATE, random_steps=RANDOM_STEPS, temperature=1.0
    )
    learner = settings.make(env.observation_space, env.action_space, seed, "cpu")
    counted = Counted(env, Counts(), is_unsafe=lambda observation: False)
    return lambda steps: learner.learn(counted, steps), learner.act


def peer(library, env, width, batch, seed):
    model = __import__(library).SAC(
        "MlpPolicy",
        env,
        policy_kwargs={"net_arch": [width, width]},
        batch_size=batch,
        learning_rate=LEARNING_RATE,
        learning_starts=RANDOM_STEPS,
        seed=seed,
        device="cpu",
    )
    return (
        lambda steps: model.learn(steps, reset_num_timesteps=False),
        lambda observation: model.predict(observation, deterministic=True)[0],
    )


def mean_return(env, policy, episodes):
    total = 0.0
    for seed in range(1000, 1000 + episodes):
        observation, ended = env.reset(seed=seed)[0], False
        while not ended:
            observation, reward, terminated, truncated, _ = env.step(policy(observation))
            total, ended = total + float(reward), terminated or truncated
    return total / episodes


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", choices=["proofshield", "stable_baselines3", "sbx"])
    parser.add_argument("env")
    for name in "width", "batch", "steps", "seed":
        parser.add_argument(name, type=int)
    options = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = "1"
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})  # JAX sizes its thread pool by this

    import gymnasium as gym

    arguments = gym.make(options.env), options.width, options.batch, options.seed
    learn, policy = ours(*arguments) if options.library == "proofshield" else peer(options.library, *arguments)
    learn(UNTIMED_STEPS)
    start = time.process_time()
    learn(options.steps - UNTIMED_STEPS)
    end = time.process_time()
    measured = {
        "steps_per_second": (options.steps - UNTIMED_STEPS) / (end - start),
        "job_seconds": end,
        "megabytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
        "return": mean_return(gym.make(options.env), policy, episodes=10),
    }
    print(json.dumps(measured))


if __name__ == "__main__":
    main()
