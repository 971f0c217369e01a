import math
import re
import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env, data_equivalence
from gymnasium.vector import AutoresetMode

from proofshield import ModelViolation, ShieldedEnv, ShieldedVectorEnv, ShieldError
from proofshield.shield.infos import batched, unbatched
from tests.shield.models import PROOFS, cacc, model, orbit, proved

DOCK = "proofshield/Dock-v0"
STEPS = [{"u": -3}, {"u": 0}, {"u": 1}, {"u": 4}]


class Walk(gym.Env):
    """Whole steps along a line that ends at 10. It knows nothing of shields."""

    action_space = gym.spaces.Discrete(4, start=-1)
    observation_space = gym.spaces.Box(-np.inf, np.inf, (1,), np.float32)

    def reset(self, *, seed=None, options=None):
        self.x = 0
        return np.float32([0]), {}

    def step(self, action):
        self.x += STEPS[action + 1]["u"]
        return np.float32([self.x]), 0.0, False, False, {}


def position(observation, info):
    return {"x": observation[0]}


def test_info_reports_interventions_and_parameters_under_other_wrappers():
    shield = cacc()
    below = gym.wrappers.NormalizeObservation(gym.wrappers.RecordEpisodeStatistics(gym.make(DOCK)))
    env = gym.wrappers.RescaleAction(gym.wrappers.NormalizeReward(ShieldedEnv(below, shield)), -1, 1)
    assert env.reset(seed=0)[1]["shield"]["parameters"] == {"A": 10, "B": 10}
    report = env.step(np.float32([-0.9]))[-1]["shield"]
    assert report == {
        "intervened": True,
        "fallback": False,
        "violation": False,
        "parameters": pytest.approx({"A": 10, "B": 20}),
        "action": [-20],
    }
    assert not env.step(np.float32([0.125]))[-1]["shield"]["intervened"]
    assert env.get_wrapper_attr("shield").parameters == pytest.approx({"A": 12.5, "B": 20})
    assert shield.parameters["B"] == 10


@pytest.mark.filterwarnings("ignore:.*WARN")
def test_it_passes_check_env():
    check_env(ShieldedEnv(gym.make(DOCK), cacc({"k": 1})), skip_render_check=True)


def test_a_wrapper_below_that_changes_actions_is_refused():
    rescaled = gym.wrappers.RescaleAction(gym.make(DOCK), -1, 1)
    with pytest.raises(ShieldError, match="above the shield"):
        ShieldedEnv(gym.wrappers.NormalizeReward(rescaled), cacc())
    with pytest.raises(ShieldError, match="above the shield"):
        ShieldedVectorEnv(gym.vector.SyncVectorEnv([lambda: rescaled]), cacc())


def test_the_search_works_in_curvature():
    env = ShieldedEnv(gym.make("proofshield/GoalFinding-v0", obstacles=1), orbit({"k": 1}))
    assert env.reset(seed=0)[1]["state"]["ox"] > 3
    for wanted, taken in (0.5, 1), (-0.01, -1), (3, 3), (1e300, 4):
        action = env.step(np.array([0.5, wanted]))[-1]["shield"]["action"]
        assert action in env.action_space and action.tolist() == pytest.approx([0.5, taken], abs=1e-6)
    report = env.step(np.array([math.nan, 1]))[-1]["shield"]
    assert report["fallback"] and report["action"].tolist() == [-2, 4]


def test_discrete_actions_and_a_state_from_the_observation():
    shield = proved(model("u:=*; ?(u!=0 & x+u<=10);"), precision=0)
    env = ShieldedEnv(Walk(), shield, STEPS, position)
    env.reset()
    reports = [env.step(action)[-1]["shield"] for action in (2, 2, 2, 2, 2, 7)]
    assert [report["action"] for report in reports] == [2, 2, 1, 1, -1, 0] and reports[-1]["fallback"]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: ShieldedEnv(gym.make(DOCK), cacc(), ("a",)), r"the model's action is \(u\)"),
        (lambda: ShieldedEnv(gym.make(DOCK), orbit()), r"the model's action is \(a, q\)"),
        (lambda: ShieldedEnv(Walk(), cacc()), "for each of the 4 choices"),
        (lambda: ShieldedEnv(Walk(), cacc({"A": 4}), STEPS).reset(), r'info\["state"\]'),
        (lambda: ShieldedEnv(gym.make(DOCK), cacc()).step([0]), "reset the environment"),
    ],
)
def test_a_mismatch_is_named(make, message):
    with pytest.raises(ShieldError, match=message):
        make()


def test_after_a_violation_no_step_is_taken_before_a_reset():
    env = ShieldedEnv(gym.make(DOCK, brake=5), cacc())
    env.reset()
    with pytest.raises(ModelViolation):
        env.step([8])
    with pytest.raises(ShieldError, match="reset"):
        env.step([0])
    env.reset()
    assert not env.step([0])[-1]["shield"]["violation"]


def test_an_environment_may_reuse_its_state():
    kept = {}
    env = ShieldedEnv(gym.make(DOCK), cacc(), state=lambda _, info: kept.update(info["state"]) or kept)
    env.reset()
    assert [env.step([-5])[-1]["state"]["v"] for _ in range(3)] == [-0.5, -1, -1.5]


@pytest.mark.parametrize(
    ("mode", "kind"), [*((mode, "sync") for mode in AutoresetMode), (AutoresetMode.SAME_STEP, "async")]
)
@pytest.mark.parametrize(("name", "make"), [(DOCK, cacc), ("proofshield/GoalFinding-v0", orbit)])
def test_a_vector_does_what_single_wrappers_do(name, make, mode, kind):
    options = {"num_envs": 3, "vector_kwargs": {"autoreset_mode": mode}, "max_episode_steps": 30}
    ours = ShieldedVectorEnv(gym.make_vec(name, vectorization_mode=kind, **options), make())
    singles = gym.make_vec(name, vectorization_mode="sync", wrappers=[lambda env: ShieldedEnv(env, make())], **options)
    ours.reset(seed=1), singles.reset(seed=1), ours.action_space.seed(0)
    interventions = 0
    for _ in range(150):
        actions = ours.action_space.sample()
        actions[0, 0] = -abs(actions[0, 0])
        (observations, _, terminated, truncated, infos), expected = ours.step(actions), singles.step(actions)
        assert (observations == expected[0]).all()
        assert not infos.get("cost", np.zeros(1)).any() and not np.any(infos.get("final_info", {}).get("cost"))
        interventions += infos["shield"]["intervened"].sum()
        if mode == AutoresetMode.DISABLED and (ended := terminated | truncated).any():
            ours.reset(options={"reset_mask": ended}), singles.reset(options={"reset_mask": ended})
    learned = [shield.parameters for shield in singles.get_attr("shield")]
    assert interventions > 20 and [shield.parameters for shield in ours.shields] == learned
    assert {key: infos["shield"]["parameters"][key][2] for key in learned[2]} == learned[2] != make().parameters
    ours.close()


def test_reports_are_batched_as_gymnasium_would_batch_them():
    reports = {
        0: {"shield": {"intervened": False, "parameters": {}}},
        2: {"shield": {"intervened": True, "parameters": {"A": 1.5}, "action": np.float32([1, 2]), "choice": 3}},
    }
    env, expected = gym.make_vec("proofshield/CACC-v0", 3), {}
    for index, report in reports.items():
        env._add_info(expected, report, index)
    assert data_equivalence(batched(reports, 3), expected, exact=True)
    np.testing.assert_equal(unbatched(expected, 3), [reports[0], {}, reports[2]])


def test_the_stable_baselines_example(tmp_path):
    pytest.importorskip("stable_baselines3")
    command = [sys.executable, PROOFS.parent / "examples/stable_baselines.py", "--steps", "2048", "--output", tmp_path]
    output = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    assert "Crashes in 2048 training steps: 0\n" in output
    assert float(re.search(r"'B': ([\d.]+)", output)[1]) > 90
