"""Rigid-body chains, against MuJoCo's own simulation."""

import math

import gymnasium as gym
import numpy as np
import pytest

from proofshield.crabs.rehearsal.backup import Certifier, Ground, let_hang
from proofshield.crabs.rehearsal.certificate import MAX_LOOKAHEAD, Terms
from proofshield.crabs.rehearsal.chain_fitting import find_chain
from proofshield.crabs.rehearsal.filtering import first_belief, update
from proofshield.crabs.rehearsal.identification import identify
from proofshield.crabs.rehearsal.policies import parameter_count
from proofshield.crabs.rehearsal.steps import Steps
from proofshield.crabs.rehearsal.storage import pack, unpack
from proofshield.crabs.safe_set import SafeSet
from proofshield.crabs.settings import SafetySettings

SAFETY = SafetySettings(start=[0] * 6, low=[-0.9, -0.5, *[None] * 4], high=[0.9, 0.5, *[None] * 4], angles=[2])
HALF_ROUND, RIGHT_ROUND = [0.7, 0.5, 1.0, 3, 5, 6], [0.5, 0.5, math.pi, 3, 5, 13]


def sample(extents, count=1000, task="Hover"):
    """Single steps from random states within these extents."""
    env, rng = gym.make(f"proofshield/{task}-v0").unwrapped, np.random.default_rng(0)
    states, actions = rng.uniform(-1, 1, (count, len(extents))) * extents, rng.uniform(-1, 1, (count, 1))
    following = []
    for state, action in zip(states, actions, strict=True):
        env.reset(options={"state": state})
        following.append(env.step(action)[0])
    return Steps(states, actions, np.zeros(count), np.array(following, float))


def find(steps, safety=SAFETY):
    return find_chain(steps, SafeSet(safety), np.random.default_rng(0))


@pytest.fixture(scope="module")
def steps():
    return sample(HALF_ROUND)


@pytest.fixture(scope="module")
def chain(steps):
    return find(steps)


def test_predicts_the_part_of_the_circle_that_it_has_not_seen(chain):
    states, actions, _, following = sample(RIGHT_ROUND, 300)
    assert chain.is_winding.tolist() == [False, False, True]
    assert (abs(states + chain.change(states, actions) - following) < 0.02 * (following - states).std(0)).all()
    assert abs(chain.hanging(np.zeros(6))) == pytest.approx([0, 0, math.pi, 0, 0, 0], abs=1e-3)


def test_finds_the_saturation_and_the_joints_in_any_order():
    order, steps = [2, 0, 1, 3], sample([0.7, 1, 2, 3], task="Swing")
    steps = steps._replace(readings=steps.readings[:, order], next_readings=steps.next_readings[:, order])
    chain = find(steps, SafetySettings(start=[0] * 4, low=[None, -0.9, None, None]))
    assert chain.saturation.ravel() == pytest.approx([-1 / 3, 1 / 3], abs=1e-4)
    assert (chain.positions.tolist(), chain.speeds.tolist(), chain.is_winding.any()) == ([1, 2], [0, 3], False)


@pytest.mark.parametrize("flaw", ["noise", "dry friction", "stop"])
def test_a_system_that_is_only_nearly_a_chain_is_none(steps, flaw):
    following, (states, *_) = steps.next_readings.copy(), steps
    following[:, 5] += {
        "noise": 0.05 * np.random.default_rng(0).standard_normal(len(states)),
        "dry friction": -0.1 * np.sign(states[:, 5]),
        "stop": -5 * (states[:, 2] - 0.9).clip(min=0),
    }[flaw]
    assert find(steps._replace(next_readings=following)) is None


def test_a_link_winds_only_if_the_task_says_so_and_it_has_been_seen_far_round(steps):
    assert not find(steps, SAFETY.model_copy(update={"angles": []})).is_winding.any()
    assert not find(sample([0.7, 0.1, 0.1, 1, 2, 2], 400)).is_winding.any()


def test_a_turning_point_lies_at_least_as_far_out_as_the_real_one(chain):
    env, (states, actions, _, following) = gym.make("proofshield/Hover-v0").unwrapped, sample(RIGHT_ROUND, 300)
    env.physics_steps, furthest = 1, []
    for state, action in zip(states, actions, strict=True):
        env.reset(options={"state": state})
        furthest.append(max(env.step(action)[0][1] for _ in range(5)))
    ends = np.maximum(states, following)[:, 1]
    assert (furthest - ends).max() > 0.01
    assert (furthest <= np.maximum(ends, chain.turning_points(states, following)[:, 1]) + 0.0025).all()  # The inset.


def test_a_hanging_home_lets_the_link_go_round_under_hostile_pushes(steps, chain):
    rng, safe_set, start = np.random.default_rng(0), SafeSet(SAFETY), np.zeros((1, 6))
    upright = Ground(np.zeros(7), np.eye(6), np.zeros(parameter_count(8, 1)), start)
    fit, ground = let_hang(identify(steps, upright.centre, SAFETY, None, rng, chain), upright)
    certifier = Certifier(fit, ground, safe_set, Terms(1.25, 1, 3e-7, 3e-7), rng)
    safeguard = certifier.certify(start, None, MAX_LOOKAHEAD, search=True).safeguard
    certificate = unpack(type(safeguard.certificate), pack(safeguard.certificate))
    env, belief, angles = gym.make("proofshield/Hover-v0"), first_belief(certificate.model, start), []
    env.reset(seed=0)
    for push in rng.choice([-1.0, 1.0], 60).repeat(5):
        actions = safeguard(belief, np.array([[push]])).actions
        reading, *_, info = env.step(actions[0])
        assert not info["cost"]
        belief = update(certificate.model, belief, actions, reading[None].astype(float))
        angles.append(reading[1:3])
    assert np.abs(angles).max(0)[0] > 0.4 and np.cos(angles)[:, 1].min() < -0.9
    assert let_hang(fit, ground) is None
