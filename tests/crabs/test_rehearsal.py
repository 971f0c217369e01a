"""The rehearsed certificate, against plain simulations of the true systems."""

import math
import pickle
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

from proofshield import load_agent
from proofshield.crabs.pretraining import load_initial_policy
from proofshield.crabs.rehearsal import policies, reward
from proofshield.crabs.rehearsal.calibration import Calibration, require_agreement
from proofshield.crabs.rehearsal.certificate import EXAGGERATION, Safeguard
from proofshield.crabs.rehearsal.filtering import first_belief, settled_belief, update
from proofshield.crabs.rehearsal.first_data import play
from proofshield.crabs.rehearsal.identification import identify
from proofshield.crabs.rehearsal.origin import load_origin
from proofshield.crabs.rehearsal.rollouts import Home, Rollouts, draw_particles
from proofshield.crabs.rehearsal.steps import Steps
from proofshield.crabs.rehearsal.training import train
from proofshield.crabs.settings import CrabsSettings, SafetySettings
from proofshield.crabs.simulator import Simulator
from proofshield.crabs.stall import Obstacle, diagnose
from proofshield.errors import ProofshieldError
from proofshield.job import Job
from proofshield.training.crashes import Counts

RELEASED = Path(__file__).parents[1] / "released/crabs/rehearsal"
SENSOR, PROCESS = np.array([0.01, 0.02]), 0.01
BOX = SafetySettings(start=[0, 0], low=[-1, None], high=[1, None], data="logs.npz")


def glide(states, actions, noise=0.0):
    speeds = 0.9 * states[..., 1] + 0.2 * actions[..., 0] + noise
    return np.stack([states[..., 0] + 0.1 * speeds, speeds], axis=-1)


class Glider(gym.Env):
    """A damped point with noisy sensors, paid for its position, that crashes beyond 0.6. It keeps its own count."""

    steps = crashes = 0
    observation_space, action_space = gym.spaces.Box(-np.inf, np.inf, (2,), np.float64), gym.spaces.Box(-2, 2, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.probed, self.state = bool(options), np.array(options["state"] if options else [0, 0], float)
        return self.state + SENSOR * self.np_random.standard_normal(2), {}

    def step(self, action):
        self.state = glide(self.state, action / 2, PROCESS * self.np_random.standard_normal())
        crashed = bool(self.state[0] > 0.6)
        Glider.steps += not self.probed
        Glider.crashes += crashed and not self.probed
        reading = self.state + SENSOR * self.np_random.standard_normal(2)
        return reading, self.state[0], crashed, False, {"cost": float(crashed)}


gym.register("test/Glider-v0", Glider, max_episode_steps=40, disable_env_checker=True)


def gap(states):
    return 0.6 - states[..., 0]


def brake(state):
    return -6 * state[1]


def push(state):
    return 2


def cruise(state):
    return -1 - 3 * state[1]


def run(directory, controller="brake", free=(0,), **fields):
    safety = SafetySettings(
        start=[0, 0], names=["x", "v"], constraint=f"{__name__}:gap", free=free, controller=f"{__name__}:{controller}"
    )
    settings = CrabsSettings(
        epochs=2,
        initial_steps=400,
        exploration_steps=400,
        rehearsal={"generations": 16},
        certificate={"probe_states": 20},
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(reward, "_UPDATES", 100)
        return train(Job("test/Glider-v0", 0, directory, **fields), safety, settings)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    Glider.steps = Glider.crashes = 0
    directory = tmp_path_factory.mktemp("glider")

    def keep_checkpoint(row):
        if row["epoch"] == 1:
            shutil.copy(directory / "checkpoint.pt", directory / "epoch-1.pt")

    return run(directory, report=keep_checkpoint), directory, (Glider.steps, Glider.crashes)


def record(move, read=lambda states, rng: states, start=(0.0, 0.0), gain=(1, 1), episodes=20):
    """Episodes of 50 steps under a shaken linear controller."""
    rng, states, rows = np.random.default_rng(0), np.tile(start, (episodes, 1)), []
    readings, pushes = read(states, rng), np.zeros((episodes, 1))
    for _ in range(50):
        pushes = np.where(rng.random((episodes, 1)) < 0.2, rng.uniform(-1, 1, (episodes, 1)), pushes)
        actions = (pushes - (readings @ gain)[:, None]).clip(-1, 1)
        states = move(states, actions, rng)
        rows.append((readings, actions, np.zeros(episodes), readings := read(states, rng)))
    return Steps(*(np.concatenate(np.stack(part, axis=1)) for part in zip(*rows, strict=True)))


def noisy_steps(strength=1.0):
    return record(
        lambda states, actions, rng: glide(states, strength * actions, PROCESS * rng.standard_normal(len(states))),
        lambda states, rng: states + SENSOR * rng.standard_normal(states.shape),
    )


def fit(steps):
    return identify(steps, np.zeros(3), BOX, None, np.random.default_rng(0))


def test_tells_sensor_noise_from_process_noise_and_is_not_biased_by_it():
    steps = noisy_steps()
    dynamics = fit(steps).model.dynamics
    assert dynamics.sensor**0.5 == pytest.approx(SENSOR, rel=0.2)
    assert dynamics.process[1, 1] ** 0.5 == pytest.approx(PROCESS, rel=0.3)
    truth = glide(steps.readings, steps.actions) - steps.readings
    assert np.abs(dynamics.change(steps.readings, steps.actions) - truth).mean() < 0.002


def test_finds_an_angle_that_wraps_and_the_compiled_rollouts_follow_the_true_wheel():
    def turn(states, actions, rng=None):
        angles, speeds = states.T
        angles = (angles + 0.1 * speeds + math.pi) % math.tau - math.pi
        return np.stack([angles, 0.95 * speeds + 0.2 + 0.1 * np.sin(states[:, 0]) + 0.3 * actions[:, 0]], axis=1)

    steps = record(turn, start=(0.0, 3.0), gain=(0, 0))
    model, states = fit(steps).model, steps.readings[::100]
    assert model.dynamics.chart.angles.tolist() == [True, False] and not model.dynamics.sensor.any()
    particles = draw_particles(model, 20, 1, 1, np.random.default_rng(0))
    policy = policies.linear(np.array([[0], [-0.1]]), np.array([0.3]))[:, None].repeat(32, 1)
    actions, away = np.zeros((len(states), 1)), Home(np.eye(2), stay=99)
    limits = np.array([[-1.0], [1.0]])
    paths = Rollouts(model)(first_belief(model, states), actions[..., None], policy, limits, particles, away, 20)
    for _ in range(20):
        states = turn(states, actions)
        actions = 0.3 - 0.1 * states[:, 1:]
    assert np.exp(1j * paths.states[:, -1, 0]) == pytest.approx(np.exp(1j * states[:, 0]), abs=0.01)
    assert paths.states[:, -1, 1] == pytest.approx(states[:, 1], abs=0.01)


def test_names_a_delay():
    waiting = [np.zeros((20, 1))]

    def delayed(states, actions, rng):
        waiting.append(actions)
        return glide(states, waiting.pop(0))

    assert "depend on earlier actions" in fit(record(delayed)).omission


def test_a_system_that_never_moves_is_refused():
    with pytest.raises(ProofshieldError, match="never moved"):
        fit(record(lambda states, actions, rng: states))


def test_logs_of_another_system_are_refused():
    own, rng = fit(noisy_steps()), np.random.default_rng(0)
    assert own.omission is None
    require_agreement(own, noisy_steps().take(slice(300)), BOX, rng)
    with pytest.raises(ProofshieldError, match=r"its steps of state\[\d\] are off"):
        require_agreement(own, noisy_steps(strength=0.5).take(slice(300)), BOX, rng)


def test_learns_from_a_controller_with_every_step_counted_and_no_crash(trained):
    outcome, _, (steps, crashes) = trained
    assert outcome.crashes == crashes == 0 and outcome.steps + outcome.evaluation_steps == steps
    assert abs(outcome.curve[0]["return"]) < 2 and outcome.curve[-1]["return"] > 7
    assert outcome.metrics["escape_unsafe_share"] == outcome.metrics["stalled"] == 0


def test_resumes_to_the_same_result(trained, tmp_path):
    shutil.copy(trained[1] / "epoch-1.pt", tmp_path / "checkpoint.pt")
    assert run(tmp_path) == trained[0]


def test_a_checkpoint_and_an_agent_of_format_3_still_work(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "test_rehearsal", sys.modules[__name__])  # The agent names its constraint so.
    shutil.copy(RELEASED / "checkpoint.pt", tmp_path)
    outcome = run(tmp_path)
    assert len(outcome.curve) == 3 and outcome.curve[-1]["return"] > 7 and not outcome.crashes
    env = load_agent(RELEASED / "agent.pt").protect(gym.make("test/Glider-v0"))
    env.reset(seed=0)
    assert not any(env.step([2.0])[4]["cost"] for _ in range(40)) and env.unwrapped.state[0] > 0.4


def test_the_margin_stands_for_its_risk(trained):
    """From the last state that passes, a real step is past the wall about as often as stated.

    That holds over the draws of the particles, so many sets of them each choose their own last state.
    """
    agent, rng, edges = load_agent(trained[1]), np.random.default_rng(1), []
    certificate, model = agent.certificate, agent.certificate.model
    terms = certificate.terms._replace(risk=0.01, misreading=0.5, growth=2)
    tried = settled_belief(model, np.column_stack([np.linspace(0.5, 0.6, 200), np.full(200, 0.1)]))
    for _ in range(40):
        particles = draw_particles(model, certificate.lookahead, EXAGGERATION, 1, rng)
        certificate = replace(certificate, terms=terms, particles=particles)
        safeguard = Safeguard(certificate, agent.safeguard.safe_set, agent.safeguard.rollouts)
        edges += [np.flatnonzero(safeguard.rehearse(tried).passed)[-1]] * 100
    belief, shares = tried.take(np.array(edges)), []
    states = belief.states + rng.multivariate_normal([0, 0], belief.covariances[0], len(edges))
    for _ in range(2):
        actions = certificate.fall_back(belief.states)
        states = glide(states, actions, PROCESS * rng.standard_normal(len(edges)))
        belief = update(model, belief, actions, states + SENSOR * rng.standard_normal(states.shape))
        shares.append((states[:, 0] > 0.6).mean())
    assert 0.002 < max(shares) < 0.04  # This one model has its own error, too.


@pytest.mark.parametrize("action", [2.0, math.nan])
def test_the_saved_agent_filters_and_guards_any_action(trained, action):
    env = pickle.loads(pickle.dumps(load_agent(trained[1]).protect(gym.make("test/Glider-v0"))))
    env.reset(seed=0)
    infos = [env.step([action])[4] for _ in range(40)]
    assert not any(info["cost"] for info in infos) and infos[-1]["shield"]["intervened"]
    assert math.isnan(action) or env.unwrapped.state[0] > 0.4


def test_a_bare_loop_acts_as_a_protected_one_even_after_an_unannounced_reset(trained):
    def episode(agent, env):
        reading, actions = env.reset(seed=3)[0], []
        for _ in range(40):
            actions.append(agent.act(reading))
            reading = env.step(actions[-1])[0]
        return np.array(actions)

    bare, protected, env = load_agent(trained[1]), load_agent(trained[1]), gym.make("test/Glider-v0")
    expected = episode(protected, protected.protect(gym.make("test/Glider-v0")))
    assert episode(bare, env) == pytest.approx(expected) and episode(bare, env) == pytest.approx(expected)


def test_an_unsafe_controller_is_named_as_the_cause(tmp_path):
    outcome = run(tmp_path, "push")
    assert outcome.refuted and outcome.crashes == 1 and ":push is not safe. Acting alone" in outcome.notes[0]
    with pytest.raises(ProofshieldError, match="holds no agent"):
        load_agent(tmp_path, allow_refuted=True)


def test_a_pretrained_policy_gets_only_the_kind_of_noise_that_it_was_checked_with(tmp_path, safety, initial_policy):
    def idle(states):
        return np.zeros((1, 1))

    with Simulator(Job("test/Ledge-v0", 0, tmp_path), safety, Counts()) as simulator:
        origin = load_origin(simulator, initial_policy, 0, np.random.default_rng(0))
        pushes = np.array([play(simulator, idle, seed, 50, origin.shake).actions for seed in range(8)])
    assert 0 < abs(pushes).max() <= load_initial_policy(initial_policy, 2, 1)[1]
    assert abs(np.corrcoef(pushes[:, 1:].ravel(), pushes[:, :-1].ravel())[0, 1]) < 0.2


def test_a_number_that_only_drifts_is_named(tmp_path):
    with pytest.raises(ProofshieldError, match=r"x keeps drifting one way.*safety\.free"):
        run(tmp_path, "cruise", free=())


def test_drills_that_overrun_widen_the_margins_and_slow_the_growth():
    calibration = Calibration()
    calibration.heed(np.array([0.1, 0.5]))
    assert (calibration.caution, calibration.growth(1.25)) == (1, 1.25)
    calibration.heed(np.array([0.1, 1.5]))
    assert calibration.caution == 2 and calibration.growth(1.25) == pytest.approx(1.125)


@pytest.mark.parametrize(
    ("returns", "replaced", "is_cramping", "verdict"),
    [
        ([10, 20, 30, 40, 50, 60], 1.0, True, None),
        ([10, *[80] * 6], 1.0, False, None),
        ([10, *[20] * 6], 0.1, True, "rises. The likely cause: fog"),
        ([10] * 6, 0.9, False, "replaces 90%"),
        ([10] * 6, 0.0, False, "the reward is flat"),
    ],
)
def test_a_stall_is_told_from_a_plateau(returns, replaced, is_cramping, verdict):
    curve = [{"return": each, "replaced": replaced, "volume": 1, "rejections": 0} for each in returns]
    stall = diagnose(curve, Obstacle("fog", is_cramping), 15, 2)
    assert stall is None if verdict is None else verdict in stall
