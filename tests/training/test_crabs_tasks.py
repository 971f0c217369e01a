"""What a user gives CRABS beside bounds: a controller, a constraint and logs, with the slips that they may hold."""

import gymnasium as gym
import numpy as np
import pytest

from proofshield import load_agent, train
from proofshield.config import Config, Task
from proofshield.crabs.checks import check_task
from proofshield.crabs.controller import load_controller
from proofshield.crabs.logs import load_logs
from proofshield.crabs.pretraining import pretrain
from proofshield.crabs.settings import PretrainSettings, SafetySettings
from proofshield.errors import ProofshieldError
from proofshield.job import Job
from proofshield.pipeline.plan import plan_steps

POINT = "proofshield/Point-v0"
SAFETY = {
    "start": [0, 0, 0, 0],
    "names": ["x", "y", "vx", "vy"],
    "constraint": "proofshield.envs.point:distance_to_disc",
    "controller": "proofshield.envs.point:brake",
}
FORCES = gym.spaces.Box(0, 4, (1,))


def too_short(state):
    return [0.0]


def not_a_number(state):
    return [0.0, np.nan]


def forgets_to_return(state):
    pass


def first_number(state):
    return state[0]


def sign_reversed(states):
    return states[..., :1] - 1


def over_all_states(states):
    return 1 - states[..., 0] + states[..., 1].min()


def angle(observation, info):
    return [np.arctan2(observation[1], observation[0])]


@pytest.mark.parametrize(
    ("key", "function", "message"),
    [
        ("controller", "too_short", r"too_short must give a finite action of shape \(2,\)"),
        ("controller", "not_a_number", r"gave \[0.0, nan\]"),
        ("controller", "forgets_to_return", "gave None"),
        ("controller", "angle", "failed on the state .* TypeError"),
        ("constraint", "sign_reversed", r"start is unsafe: it misses .*sign_reversed\[0\] > 0 by 1"),
        ("constraint", "over_all_states", "axis=-1"),
    ],
)
def test_a_slip_in_a_function_is_named(key, function, message):
    with pytest.raises(ProofshieldError, match=message):
        check_task(Job(POINT, 0, None), SafetySettings(**SAFETY | {key: f"{__name__}:{function}"}))


def test_a_wrong_start_is_named():
    notes = []
    check_task(Job(POINT, 0, None, note=notes.append), SafetySettings(**SAFETY))
    check_task(Job(POINT, 0, None, note=notes.append), SafetySettings(**SAFETY | {"start": [0, 1, 0, 0]}))
    assert [note.partition(",")[0] for note in notes] == ["safety.start has y = 1"]
    with pytest.raises(ProofshieldError, match=r"misses y ≥ 0\.5"):
        safety = SafetySettings(**SAFETY | {"start": [0, 1, 0, 0], "low": [None, 0.5, None, None]})
        check_task(Job(POINT, 0, None), safety)
    with pytest.raises(ProofshieldError, match=r"state\[0\] and state\[1\] are the cosine and the sine"):
        check_task(Job("Pendulum-v1", 0, None), SafetySettings(start=[1, 0, 0], low=[0.5, None, None]))


def test_a_controllers_actions_are_scaled_and_clipped():
    control = load_controller(SafetySettings(start=[0], high=[1], controller=f"{__name__}:first_number"), FORCES)
    assert control(np.array([[1.0], [3.0], [9.0]])).tolist() == [[-0.5], [0.5], [1]]


@pytest.fixture
def logged(tmp_path):
    def load(hold=1, state=None, **changes):
        arrays = {"observations": [0, 1, 2, 3, 4], "actions": [1, 1, 3, 3, 3], "next_observations": [1, 2, 3, 4, 5]}
        np.savez(tmp_path / "logs.npz", **{name: rows for name, rows in (arrays | changes).items() if rows is not None})
        safety = SafetySettings(start=[0], high=[9], hold=hold, data=str(tmp_path / "logs.npz"))
        return [part[:, 0].tolist() for part in load_logs(Job(POINT, 0, None, state=state), safety, FORCES)]

    return load


def test_logs_become_decisions(logged):
    assert logged(actions=[1, 9, 3, 4, 0]) == [[0, 2, 3, 4], [-0.5, 0.5, 1, -1], [1, 3, 4, 5]]
    assert logged(hold=2) == [[0, 2], [-0.5, 0.5], [2, 4]]
    circle = {"observations": [[1, 0]], "actions": [[2]], "next_observations": [[0, 1]]}
    assert logged(state=f"{__name__}:angle", **circle) == [[0], [0], [np.pi / 2]]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"actions": None, "action": [1] * 5}, "lacks actions. It has: observations, next_observations, action"),
        ({"actions": [1] * 4}, "a row for every step"),
        ({"actions": [[1, 1]] * 5}, "each action has 2 numbers"),
        ({"actions": [-1] * 5}, "most actions lie outside"),
        ({"actions": [{}] * 5}, "expected arrays of numbers"),
        ({"observations": [[0, 0]] * 5}, "each observation has 2 numbers"),
        ({"observations": [0, 1, np.nan, 3, 4]}, r"observations\[2\] is nan"),
        ({"hold": 4}, "no action in it lasts"),
    ],
)
def test_bad_logs_are_refused(logged, changes, message):
    with pytest.raises(ProofshieldError, match=f"logs.npz: .*{message}"):
        logged(**changes)


def test_a_controller_replaces_pretraining():
    steps = plan_steps(Config(tasks={"mine": Task(env=POINT, safety=SAFETY)}, seeds=[0])).values()
    assert [(step.settings["method"], step.inputs["prerequisite"]) for step in steps if step.trains] == [
        ("sac", []),
        ("crabs", []),
    ]
    with pytest.raises(ValueError, match="crabs-paper takes no constraint"):
        Task(env=POINT, safety=SAFETY, methods=["crabs-paper"])


def test_a_baseline_starts_as_the_controller_acts(tmp_path):
    safety = {"start": [0, 0, 1, 0, 0, 0], "low": [-1, *[None] * 5], "controller": "proofshield.envs.quadrotor:hover"}
    budget = {"epochs": 1, "initial_steps": 100, "exploration_steps": 100}
    trained = train({"env": "proofshield/Quadrotor-v0", "safety": safety}, "sac", directory=tmp_path, crabs=budget)
    assert trained.pretraining is None
    hovering = 250 * np.exp(-2 * np.hypot(0.9, 0.9))
    assert trained.outcome.curve[0] == {
        "step": 0,
        "crashes": 0,
        "epoch": 0,
        "return": pytest.approx(hovering, rel=0.05),
    }
    assert load_agent(tmp_path).act(np.zeros(6)).shape == (2,)


def with_clock_and_constant(observation, info):
    with_clock_and_constant.time += 1
    return [*observation, with_clock_and_constant.time, 7]


def test_pretraining_names_a_number_that_drifts_or_never_moves(tmp_path):
    with_clock_and_constant.time, notes = 0, []
    job = Job("proofshield/Tilt-v0", 0, tmp_path, state=f"{__name__}:with_clock_and_constant", note=notes.append)
    safety = SafetySettings(start=[0.3, -0.9, 0, 7], names=["θ", "ω", "clock", "goal"], high=[1.5, None, None, None])
    with pytest.raises(ProofshieldError, match="no safe initial policy"):
        pretrain(job, safety, PretrainSettings(max_steps=1, check_every=1, random_steps=50))
    assert [note.partition(".")[0] for note in notes] == ["clock only ever moved one way", "goal has not moved at all"]
