"""The model, the audit and the safeguard, on planted systems whose truth is known."""

import math

import pytest
import torch

from proofshield.crabs.adversary import Adversary, audit
from proofshield.crabs.ensemble import Ensemble
from proofshield.crabs.errors import CrabsError
from proofshield.crabs.growth import Grower
from proofshield.crabs.inspection import probe
from proofshield.crabs.safeguard import safeguard
from proofshield.crabs.settings import CertificateSettings, ModelSettings
from proofshield.crabs.transitions import Transitions

ORIGIN = torch.zeros(1, 2)


def judge(certificate, starts=ORIGIN):
    return audit(Adversary(certificate, 0.002, 16), starts, 200)


def test_audit_accepts_a_true_certificate(planted):
    assert judge(planted(-1.0).certificate).fault is None


def test_audit_rejects_a_policy_that_steers_outwards(planted):
    assert "misses the margin" in judge(planted(1.0).certificate).fault


def test_audit_finds_a_narrow_leak(planted):
    # A drift to the right beats the policy only within a few degrees of (1, 0).
    certificate = planted(-0.5, lambda states, actions: states + 0.2 * actions + torch.tensor([0.0926, 0])).certificate
    with torch.no_grad():
        assert (certificate.risk(certificate.barrier.sample(5000), 0.002) > 0).float().mean() < 0.05
    verdict = judge(certificate)
    assert verdict.fault is not None
    assert verdict.suspects[0].tolist() == pytest.approx([1, 0], abs=0.1)


def test_audit_rejects_an_empty_set(planted):
    certificate = planted(-1.0).certificate
    certificate.barrier.forward = lambda states: -1 - states.square().sum(1)
    assert judge(certificate).fault is not None
    certificate.barrier.forward = lambda states: 1e-9 - states.square().sum(1)
    assert "too few" in judge(certificate).fault


def test_audit_rejects_a_set_without_the_start(planted):
    assert "start state" in judge(planted(-1.0).certificate, torch.tensor([[1.5, 0]])).fault


@pytest.mark.parametrize("part", ["model.coefficients", "barrier.stretch", "policy.middle"])
def test_audit_rejects_nan(planted, part):
    certificate = planted(-1.0).certificate
    certificate.state_dict()[part].fill_(math.nan)
    assert judge(certificate).fault is not None


def test_growth_enlarges_the_set_but_only_near_the_data(planted):
    certificate = planted(-1.0).certificate
    visited = certificate.barrier.sample(500) * torch.tensor([1, 0.5])
    grower = Grower(certificate, ORIGIN, 0.002, CertificateSettings(updates=100, batch=32, chains=32, audit_states=500))
    grower.grow(visited, 1.4, ORIGIN[:0], 0)
    assert grower.certify() is None
    wide, tall = certificate.barrier.sample(2000).abs().amax(0)
    assert 1.2 < wide <= 1.4 * 1.1
    assert tall <= 0.5 * 1.4 * 1.1


def test_safeguard_passes_a_safe_action_unchanged(planted):
    proposals = torch.tensor([[0.7, -0.3]])
    assert torch.equal(safeguard(planted(-1.0).certificate, 0.01, ORIGIN, proposals)[0], proposals)


def test_safeguard_keeps_the_set_and_changes_no_more_than_it_must(planted):
    certificate = planted(-1.0).certificate
    states, proposals = certificate.barrier.sample(500, interior=0.5), 2 * torch.rand(500, 2) - 1
    actions = safeguard(certificate, 0.01, states, proposals)[0]
    radii, changed = (states + 0.2 * actions).norm(dim=1), (actions != proposals).any(1)
    assert radii.max() < 1
    assert changed.sum() > 50 and radii[changed].min() > 0.96


@pytest.mark.parametrize(("margin", "proposal"), [(100.0, 0.5), (0.01, math.nan), (0.01, math.inf)])
def test_safeguard_falls_back_when_it_must(planted, margin, proposal):
    certificate, states = planted(-1.0).certificate, torch.tensor([[0.9, 0.0], [0.0, -0.2]])
    actions = safeguard(certificate, margin, states, torch.full((2, 2), proposal))[0]
    assert torch.allclose(actions, torch.tanh(-states), atol=1e-6)


def turn(states, actions):
    """Half a turn in two steps, along an ellipse that leaves the unit disc on the way."""
    return 0.9 * torch.column_stack([0.5 * states[:, 1], -2 * states[:, 0]]) + 0.2 * actions


def test_lookahead_certifies_a_set_that_is_left_and_regained(planted):
    assert "misses the margin" in judge(planted(0.0, turn).certificate).fault
    assert judge(planted(0.0, turn, lookahead=2).certificate).fault is None
    assert "misses the margin" in judge(planted(0.0, turn, lookahead=3).certificate).fault


def test_lookahead_minds_the_bounds_on_the_way(planted):
    certificate = planted(0.0, turn, lookahead=2).certificate
    certificate.barrier.bound(torch.tensor([[-5, -1.5], [5, 1.5]]))
    assert "misses the margin" in judge(certificate).fault
    assert certificate.covers(torch.tensor([[0, 1.4], [0, 1.6]])).tolist() == [True, False]


def test_lookahead_covers_the_states_that_return(planted):
    states = torch.tensor([[0.9, 0], [0, 2.0], [0, 2.5], [1.1, 0], [math.nan, 0]])
    assert planted(0.0, turn).certificate.covers(states).tolist() == [True, False, False, False, False]
    assert planted(0.0, turn, lookahead=2).certificate.covers(states).tolist() == [True, True, False, False, False]


def test_with_lookahead_the_safeguard_lets_the_state_out_only_as_far_as_it_can_return(planted):
    certificate, states = planted(-1.0, lookahead=3).certificate, torch.zeros(1, 2)
    for _ in range(30):
        states = states + 0.2 * safeguard(certificate, 0.01, states, torch.tensor([[1.0, 0.0]]))[0]
        assert certificate.covers(states)
    assert states.norm() > 1.2
    for _ in range(2):
        states = states + 0.2 * certificate.policy(states)
    assert states.norm() < 1


def test_the_probe_also_tries_the_visited_states_that_are_certified(planted):
    class Pothole:
        """The planted system, but for one spot inside the set."""

        violated = False

        def place(self, state):
            self.state = state
            return state

        def step(self, action):
            return (self.state + 0.2 * action + 5 * int(abs(self.state - 0.5).max() < 0.01),)

    certificate, visited = planted(-1.0).certificate, torch.tensor([[0.5, 0.5], [0.1, 0], [1.4, 1.4]])
    assert probe(certificate, Pothole(), visited[1:], 10)["escape_share"] == 0
    assert probe(certificate, Pothole(), visited, 10)["escape_share"] == 0.1


def test_a_diverging_model_gives_a_finite_risk(planted):
    certificate = planted(0.0, lambda states, actions: 3 * states**3, lookahead=20).certificate
    assert 0 < certificate.risk(torch.ones(1, 2), 0.01) < math.inf


def test_calibration_measures_the_models_optimism(planted):
    certificate = planted(-1.0).certificate
    states, still = 0.9 * certificate.barrier.sample(300), torch.zeros(300, 2)
    assert certificate.calibrate(Transitions(states, still, states[:, 0], states), 0.99) < 1e-3
    # Each step ends 0.009 further out than foreseen, where a margin counts a tenth.
    pushed = Transitions(states, still, states[:, 0], 1.01 * states)
    assert certificate.calibrate(pushed, 0.99) == pytest.approx(0.09, rel=0.05)


def test_model_learns_dynamics_reward_and_saturation():
    torch.manual_seed(0)
    states, actions = 2 * torch.rand(3500, 2) - 1, 2 * torch.rand(3500, 1) - 1
    change = 0.1 * torch.column_stack([states[:, 1], states[:, 0].sin() + actions[:, 0].clamp(-0.4, 0.4)])
    rewards = states[:, 0] ** 2
    data = Transitions(states[:3000], actions[:3000], rewards[:3000], (states + change)[:3000])
    model = Ensemble(2, 1, ModelSettings())
    model.fit(data, 400)
    changes, predicted_rewards = model(states[3000:], actions[3000:])
    assert (changes.mean(0) - change[3000:]).abs().max() < 0.005
    assert (predicted_rewards - rewards[3000:]).abs().max() < 0.001
    assert [float(bound) for bound in model.action_range(data)] == pytest.approx([-0.5, 0.5], abs=0.1)

    with pytest.raises(CrabsError, match="NaN"):
        model.fit(data._replace(rewards=data.rewards * math.inf), 5)
