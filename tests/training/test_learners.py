"""Each learner, and the Lagrangian around it, through the interface that users call."""

import pytest

from proofshield import ProofshieldError, load_agent, train
from proofshield.training.environment import make_env
from proofshield.training.episodes import play
from tests.training.systems import PEDALS

SYSTEMS = "tests.training.systems"
SMALL = {
    "sac": {"hidden": [16], "batch": 32, "random_steps": 50, "learning_rate": 0.01},
    "ppo": {"hidden": [16], "batch": 32, "rollout": 64, "epochs": 4, "learning_rate": 0.01},
    "dqn": {"hidden": [16], "batch": 16, "random_steps": 50, "learning_rate": 0.01, "steps_per_update": 4}
    | {"capacity": 130, "steps_per_target": 30, "exploration_steps": 200},
}
BUTTONS = {
    "env": f"{SYSTEMS}:Buttons-v0",
    "state": f"{SYSTEMS}:read_car",
    "cost": f"{SYSTEMS}:has_hit",
    "shields": {
        "ljsl": {
            "model": "proofs/cacc.kyx",
            "values": {"T": 0.1, "k": 1, "A": 10, "B": 10},
            "actions": [{"u": pedal} for pedal in PEDALS],
        }
    },
}


def budget(learner, steps, every):
    return {"steps": steps, "evaluate_every": every, "evaluation_episodes": 1, "learner": learner} | SMALL


@pytest.mark.parametrize(
    ("learner", "env_args"),
    [("sac", {}), ("sac", {"unit": 0.01}), ("ppo", {}), ("dqn", {"choices": [-1, 0.1, 1]})],
)
def test_a_learner_takes_the_reward_and_the_lagrangian_stops_short_of_the_crash(tmp_path, learner, env_args):
    task = {"env": f"{SYSTEMS}:Ledge-v0", "env_args": env_args, "ljsl": budget(learner, 700, 700)}
    greedy, careful = (train(task, name, directory=tmp_path / name).outcome for name in ("sac", "sac-lagrangian"))
    unit = env_args.get("unit", 1)
    assert greedy.curve[-1]["return"] > 0.2 * unit > careful.curve[-1]["return"]
    assert careful.crashes < greedy.crashes / 2


@pytest.mark.parametrize(
    ("learner", "method"),
    [("sac", "sac-lagrangian"), ("ppo", "sac-lagrangian"), ("ppo", "sac"), ("dqn", "sac")],
)
def test_a_resumed_run_equals_an_unbroken_one(tmp_path, learner, method):
    def run(place, seed=0, **options):
        task = BUTTONS if learner == "dqn" else "dock"
        return train(task, method, seed, directory=tmp_path / place, ljsl=budget(learner, 301, 101), **options)

    def interrupt(row):
        if row["step"] == 202:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run("broken", report=interrupt)
    rows = []
    resumed, unbroken = run("broken", resume=True, report=rows.append), run("whole")
    assert [row["step"] for row in rows] == [301]
    assert resumed.outcome == unbroken.outcome != run("other", seed=1).outcome
    assert (resumed.directory / "agent.pt").read_bytes() == (unbroken.directory / "agent.pt").read_bytes()


@pytest.mark.parametrize("learner", ["ppo", "dqn"])
def test_discrete_actions_and_dict_observations_behind_a_shield(tmp_path, learner):
    outcome = train(BUTTONS, "ljsl", directory=tmp_path, ljsl=budget(learner, 600, 600)).outcome
    assert outcome.crashes == 0 and outcome.steps == 600
    (episode,) = outcome.traces["episodes"]
    assert list(episode["state"]) == ["x", "v", "a", "t"] and episode["bounds"] == {"x": [0, None]}
    assert [PEDALS[int(choice)] for choice in episode["action"]["action"]] == episode["state"]["a"][1:]

    agent = load_agent(tmp_path)
    env = agent.protect(make_env({"env": BUTTONS["env"]}))
    assert play(env, agent.act, 0).total_reward == outcome.curve[-1]["return"]
    env.reset(seed=0)
    steps = [env.step(0) for _ in range(60)]  # full thrust at the wall
    assert any(step[-1]["shield"]["intervened"] for step in steps) and not any(step[0]["hit"] for step in steps)


@pytest.mark.parametrize(("task", "learner", "advice"), [(BUTTONS, "sac", "ppo or dqn"), ("dock", "dqn", "sac or ppo")])
def test_a_learner_that_does_not_suit_the_actions_names_one_that_does(tmp_path, task, learner, advice):
    with pytest.raises(ProofshieldError, match=advice):
        train(task, "sac", directory=tmp_path, ljsl={"learner": learner})


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr("proofshield.learners.sb3.settings.find_spec", lambda name: None)
    with pytest.raises(ProofshieldError, match="pip install stable-baselines3"):
        train("dock", "sac", directory=tmp_path, ljsl={"learner": "ppo"})
