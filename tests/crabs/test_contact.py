"""Systems with contact: how they are found, the compiled returns, and a whole run."""

import dataclasses
import math
import pickle

import gymnasium as gym
import numpy as np
import pytest
import torch

from proofshield import load_agent
from proofshield.crabs.contact.certificate import ContactPolicy
from proofshield.crabs.contact.model import MEMBERS, Model
from proofshield.crabs.contact.returns import FIRST_SHOCK, LOOKAHEAD, Returns
from proofshield.crabs.pretraining import _Pretraining, found_contact, pretrain
from proofshield.crabs.roughness import is_rough, repeats_itself
from proofshield.crabs.settings import CrabsSettings, PretrainSettings, SafetySettings
from proofshield.crabs.simulator import Simulator
from proofshield.crabs.training import train
from proofshield.crabs.transitions import Transitions
from proofshield.job import Job
from proofshield.training.crashes import Counts

SAFETY = SafetySettings(start=[0, 0], low=[-1, None], high=[1, None])


def slide(position, speed, action, wall=0.0):
    """A damped point that bounces off a wall on its left."""
    speed = 0.9 * speed + 0.3 * action
    position = position + 0.1 * speed
    return (2 * wall - position, -0.5 * speed) if position < wall else (position, speed)


class Wall(gym.Env):
    """It is paid for its position, and falls beyond 1."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (2,), np.float64)
    action_space = gym.spaces.Box(-1, 1, (1,), np.float64)
    falls = 0

    def __init__(self, noise=0.0):
        self.noise = noise

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = np.array(options["state"] if options else [self.np_random.uniform(0, 0.02), 0.0], float)
        return self.state, {}

    def step(self, action):
        self.state = np.array(slide(*self.state, action[0] + self.noise * self.np_random.normal()))
        Wall.falls += self.state[0] > 1
        return self.state, self.state[0], bool(self.state[0] > 1), False, {}


gym.register("test/Wall-v0", Wall, max_episode_steps=50, disable_env_checker=True)


def random_steps(wall, count=2000):
    torch.manual_seed(0)
    states, actions = torch.rand(count, 2) * torch.tensor([0.3, 2]) - torch.tensor([0, 1]), 2 * torch.rand(count, 1) - 1
    rows = torch.cat([states, actions.clamp(-1 / 3, 1 / 3)], dim=1).tolist()
    return Transitions(states, actions, states[:, 0], torch.tensor([slide(*row, wall) for row in rows]))


def test_a_bounce_is_rough_and_a_saturation_is_not():
    assert is_rough(random_steps(wall=0.1))
    assert not is_rough(random_steps(wall=-9.0))


@pytest.mark.parametrize("noise", [0.0, 0.01])
def test_noise_does_not_repeat_itself_though_the_seed_does(tmp_path, noise):
    simulator = Simulator(Job("test/Wall-v0", 100, tmp_path, {"noise": noise}), SAFETY, Counts())
    assert repeats_itself(simulator, lambda state: -state[:1], 100) == (not noise)


@pytest.fixture
def untrained():
    """Random networks that drift and steer a little, around a home that some paths cross."""
    torch.manual_seed(0)
    guarded = ContactPolicy(3, 2)
    certificate = guarded.certificate
    certificate.model.scale.fill_(0.1)
    certificate.model.shocks.normal_()
    certificate.model.frame.place(torch.rand(5), torch.eye(5) + 0.1 * torch.randn(5, 5))
    for frame in certificate.policy.frame, certificate.home:
        frame.place(0.1 * torch.rand(3), torch.eye(3) + 0.1 * torch.randn(3, 3))
    for box in certificate.bounds, certificate.fence:
        box.copy_(torch.tensor([[-1.5], [1.5]]))
    return guarded


@pytest.mark.parametrize("each", [1, 2, 8])
@torch.no_grad()
def test_the_compiled_returns_agree_with_the_networks(untrained, each):
    model, backup, home = (getattr(untrained.certificate, part) for part in ("model", "policy", "home"))
    states, actions = 0.7 * torch.randn(300, 3), torch.randn(300, 2).tanh()
    times = Returns(model, backup, home)(states, actions, untrained.certificate.bounds, each * MEMBERS, 0.5)

    states, actions = states.repeat(MEMBERS, each, 1), actions.repeat(MEMBERS, each, 1)
    shocks = 0.5 * model.shocks.view(-1, MEMBERS, LOOKAHEAD, 3)[:each].repeat_interleave(300, 0).permute(1, 2, 0, 3)
    expected = torch.zeros(MEMBERS, each * 300)
    for time in range(LOOKAHEAD):
        states = model(states, actions, shocks[:, time] * (1 if time else FIRST_SHOCK))[0]
        actions = backup(states)
        expected[(expected == 0) & (states.abs() >= 1.5).any(-1)] = -1
        expected[(expected == 0) & (home.whiten(states).norm(dim=-1) < 1)] = time + 1
    expected = expected.view(-1, 300)
    expected = expected.amax(0) * (expected > 0).all(0)
    assert (expected == 0).sum() > 20 and (expected > 1).sum() > 5
    assert (times == expected).float().mean() > 0.99  # Rounding may decide a few.


@torch.no_grad()
def test_a_return_is_lost_once_the_members_have_disagreed_by_more_than_the_budget(untrained):
    certificate = untrained.certificate
    model, state, action = certificate.model, certificate.home.centre[None], torch.zeros(1, 2)
    changes = (model(state.expand(MEMBERS, 1, 3), action.expand(MEMBERS, 1, 2), torch.zeros(3))[0] - state) / 0.1
    model.shocks.zero_()
    widest = float((changes - changes.roll(1, 0)).abs().mean(-1).max())
    returns = Returns(model, certificate.policy, certificate.home)
    assert [returns(state, action, certificate.bounds, MEMBERS, 0, k * widest) for k in (0.99, 1.01)] == [0, 1]
    assert not certificate.passes(state, action)
    model.doubt.fill_(widest)
    assert certificate.passes(state, action)


@pytest.mark.parametrize(("gap", "passes"), [(0.4, True), (0.7, False)])
@torch.no_grad()
def test_a_worse_model_gets_no_larger_budget(untrained, gap, passes):
    certificate, model = untrained.certificate, untrained.certificate.model
    for part in model.weights[-1], model.shocks:
        part.zero_()
    model.biases[-1][0] = gap
    model.doubt.fill_(1)
    assert certificate.passes(certificate.home.centre[None], torch.zeros(1, 2)) == passes


@pytest.mark.parametrize("part", ["model.weights.1", "model.scale", "home.inverse"])
def test_nothing_passes_with_nan(untrained, part):
    certificate, centre = untrained.certificate, untrained.certificate.home.centre[None]
    certificate.model.doubt.fill_(1)
    certificate.state_dict()[part].fill_(math.nan)
    assert not certificate.covers(centre) and certificate.audit(centre)
    assert torch.equal(untrained(centre, torch.ones(1, 2)), certificate.policy(centre))


def test_the_model_expects_to_err_at_an_impact():
    data, model = random_steps(wall=0.0), Model(2, 1)
    model.fit(data, 150)
    states = torch.tensor([[0.05, -0.55], [0.2, 0.5]]).expand(MEMBERS, -1, -1)
    calm, shaken = (model(states, torch.zeros(MEMBERS, 2, 1), torch.tensor(shock))[0] for shock in (0.0, 1.0))
    assert calm[:, 1].mean(0).tolist() == pytest.approx(slide(0.2, 0.5, 0), abs=0.02)
    impact, glide = (shaken - calm)[..., 1].mean(0)
    assert impact > 3 * glide


def test_where_the_backup_would_fall_a_rescue_brakes():
    torch.manual_seed(0)
    guarded = ContactPolicy(2, 1)
    certificate = guarded.certificate
    certificate.model.fit(random_steps(wall=-9.0), 150)
    certificate.home.place(torch.tensor([0.1, 0.0]), 0.02 * torch.eye(2))
    for box in certificate.bounds, certificate.fence:
        box.copy_(torch.tensor([[-0.3, -2], [0.3, 2]]))
    certificate.policy.imitate(torch.zeros(2, 1), torch.zeros(1))  # It only coasts.

    def furthest(policy, state=(0.1, 0.5)):
        path = [state := slide(*state, float(policy(torch.tensor([state])).detach()), -9.0) for _ in range(10)]
        return max(path)[0]

    assert furthest(lambda state: guarded(state, torch.ones(1, 1))) < 0.3 < furthest(certificate.policy)


@pytest.mark.parametrize(("given", "expected"), [({}, (0.0, 0.4)), ({"entropy": -2, "max_noise": 0.2}, (-2, 0.2))])
def test_contact_changes_only_the_settings_that_are_left_open(tmp_path, given, expected):
    settings = PretrainSettings(**PretrainSettings(**given).model_dump())  # As the workflow hands them over.
    pretraining = _Pretraining(Job("test/Wall-v0", 100, tmp_path), SAFETY, settings)
    pretraining._adapt(contact=True)
    assert (pretraining.regime.entropy, pretraining.regime.max_noise) == expected


def test_learns_without_a_fall_and_resumes_to_the_same_result(tmp_path):
    first = Job("test/Wall-v0", 100, tmp_path / "pretraining")
    pretrain(first, SAFETY, PretrainSettings(min_steps=1500, check_every=500, random_steps=200))
    assert found_contact(first.agent_path)

    budget = {"model_updates": 60, "policy_updates": 20}
    settings = CrabsSettings(epochs=2, initial_steps=200, exploration_steps=200, contact=budget)
    job, Wall.falls = Job("test/Wall-v0", 100, tmp_path / "whole"), 0
    kept = dataclasses.replace(job, report=lambda row: checkpoints.append(job.checkpoint.path.read_bytes()))
    checkpoints = []
    outcome = train(kept, SAFETY, settings, first.agent_path, "crabs")
    assert outcome.crashes == Wall.falls == outcome.metrics["escape_share"] == 0
    assert outcome.curve[-1]["return"] > outcome.curve[0]["return"] + 2
    job.checkpoint.path.write_bytes(checkpoints[1])
    assert train(job, SAFETY, settings, first.agent_path, "crabs") == outcome

    agent = load_agent(job.agent_path)
    assert isinstance(agent.policy, ContactPolicy)
    for action in 1.0, math.nan:
        env = agent.protect(gym.make("test/Wall-v0"))
        env.reset(seed=0)
        env = pickle.loads(pickle.dumps(env))
        reports = [env.step([action])[4]["shield"] for _ in range(50)]
        assert all(report["certified"] for report in reports) and any(report["intervened"] for report in reports)
    assert Wall.falls == 0
