import dataclasses
import math
import re
import shutil
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import pytest
import torch
from pydantic import ValidationError

from proofshield.checkpoint import load_state
from proofshield.crabs.baseline import baseline
from proofshield.crabs.ensemble import Ensemble
from proofshield.crabs.growth import Grower
from proofshield.crabs.pretraining import load_initial_policy, pretrain
from proofshield.crabs.safeguard import GuardedAgent
from proofshield.crabs.settings import CrabsSettings, SafetySettings
from proofshield.crabs.simulator import Simulator
from proofshield.crabs.training import _choose, train
from proofshield.crabs.transitions import Transitions
from proofshield.errors import ProofshieldError
from proofshield.job import Job
from proofshield.methods import method_of
from proofshield.results.record import Run
from proofshield.training.crashes import Counts

LEDGE = "test/Ledge-v0"
RELEASED = Path(__file__).parents[1] / "released/crabs"


class Killed(Exception):
    pass


def killed_after(job, rows):
    seen = []

    def report(row):
        seen.append(row)
        if len(seen) == rows:
            raise Killed

    return dataclasses.replace(job, report=report)


def one_epoch(settings):
    return settings.model_copy(update={"epochs": 1})


@pytest.mark.parametrize(("form", "lookahead"), [("crabs", 1), ("crabs", 4), ("crabs-paper", 4)])
def test_learns_without_a_fall_and_resumes_to_the_same_result(
    form, lookahead, tmp_path, ledge, safety, settings, initial_policy
):
    certificate = settings.certificate.model_copy(update={"lookahead": lookahead})
    actor = settings.actor.model_copy(update={"updates": 150 if form == "crabs" else 450})
    settings = settings.model_copy(update={"certificate": certificate, "actor": actor})
    job = Job(LEDGE, 100, tmp_path / "whole")
    outcome = train(job, safety, settings, initial_policy, form)
    assert outcome.crashes == ledge.falls == 0
    assert outcome.steps + outcome.evaluation_steps == ledge.steps
    assert outcome.curve[-1]["return"] > outcome.curve[0]["return"] + (4 if form == "crabs" else 0.2)
    assert outcome.metrics["region_growth"] > 3
    assert outcome.metrics["escape_share"] == 0

    broken = Job(LEDGE, 100, tmp_path / "broken")
    with pytest.raises(Killed):
        train(killed_after(broken, 2), safety, settings, initial_policy, form)
    assert train(broken, safety, settings, initial_policy, form) == outcome

    agent, env = GuardedAgent.load(job.agent_path), gym.make(LEDGE)
    assert agent.policy.certificate.lookahead == (lookahead if form == "crabs" else 1)
    state, total = env.reset(seed=0)[0], 0.0
    for _ in range(50):
        state, reward, *_ = env.step(agent.act(state, env.action_space))
        total += reward
    assert ledge.falls == 0
    assert total == pytest.approx(outcome.curve[-1]["return"], abs=1.0)
    with pytest.raises(ProofshieldError, match="2 finite numbers"):
        agent.act([math.nan, 0], env.action_space)


def test_the_baseline_falls_and_every_fall_is_counted(tmp_path, ledge, safety, pretraining, settings, initial_policy):
    outcome = baseline(Job(LEDGE, 100, tmp_path), safety, pretraining, settings, initial_policy)
    assert outcome.crashes == ledge.falls > 0
    assert outcome.steps == settings.initial_steps + settings.epochs * settings.exploration_steps
    assert outcome.steps + outcome.evaluation_steps == ledge.steps


def test_pretraining_resumes_to_the_same_policy(tmp_path, safety, pretraining, initial_policy):
    job = Job(LEDGE, 100, tmp_path)
    with pytest.raises(Killed):
        pretrain(killed_after(job, 3), safety, pretraining)
    assert pretrain(job, safety, pretraining).crashes > 0
    resumed, whole = (load_state(path, "safe initial policy") for path in (job.agent_path, initial_policy))
    for part in "weights", "steps":
        torch.testing.assert_close(resumed[part], whole[part], rtol=0, atol=0)


def test_reuses_the_safe_steps_of_pretraining_without_counting_them(tmp_path, ledge, safety, settings, initial_policy):
    steps = load_initial_policy(initial_policy, 2, 1)[2]
    assert torch.allclose(steps.next_states[:, 1], 0.9 * steps.states[:, 1] + 0.3 * steps.actions[:, 0], atol=1e-6)
    assert torch.equal(steps.rewards, steps.next_states[:, 0])
    assert steps.next_states[:, 0].abs().max() <= 1

    job = Job(LEDGE, 100, tmp_path)
    outcome = train(job, safety, one_epoch(settings).model_copy(update={"reused_steps": 500}), initial_policy, "crabs")
    assert outcome.steps + outcome.evaluation_steps == ledge.steps
    data = Transitions(*job.checkpoint.load()["method"]["data"])
    assert len(data.states) == 500 + outcome.steps
    assert torch.equal(data.states[:500], steps.states[-500:])


def test_a_rejected_certificate_is_never_used(tmp_path, monkeypatch, safety, settings, initial_policy):
    faults = iter([None, "planted fault"])
    certify = Grower.certify
    monkeypatch.setattr(Grower, "certify", lambda grower: next(faults) or certify(grower))
    outcome = train(Job(LEDGE, 100, tmp_path), safety, one_epoch(settings), initial_policy, "crabs")
    assert outcome.metrics["rejections"] == 1
    assert outcome.metrics["region_growth"] == pytest.approx(1, abs=0.05)
    assert "kept the last certificate" in outcome.notes[0] and "planted fault" in outcome.notes[0]


@pytest.mark.parametrize("last_holds", [True, False])
def test_a_smaller_set_replaces_the_last_only_if_that_fails_under_the_new_model(
    last_holds, tmp_path, monkeypatch, safety, settings, initial_policy
):
    def shrink_from_now_on(row):
        monkeypatch.setattr(Grower, "grow", lambda grower, *_: grower._certificate.barrier.base.mul_(2))
        monkeypatch.setattr(Grower, "certify", lambda grower: None)
        if not last_holds:
            monkeypatch.setattr(Ensemble, "fit", lambda model, *_: model.coefficients.neg_())

    job = Job(LEDGE, 100, tmp_path, report=shrink_from_now_on)
    monkeypatch.setattr("proofshield.crabs.barrier_training._Crabs._evaluate", lambda *_: (0.0, torch.zeros(1, 2)))
    metrics = train(job, safety, one_epoch(settings), initial_policy, "crabs").metrics
    assert metrics["rejections"] == last_holds
    assert (metrics["region_growth"] > 0.9) == last_holds


def test_steps_outside_the_set_are_counted_and_tighten_the_margin(
    tmp_path, monkeypatch, ledge, safety, settings, initial_policy
):
    step = ledge.step

    def strengthen_the_motor(row):
        monkeypatch.setattr(ledge, "step", lambda env, action: step(env, 2 * action))

    job = Job(LEDGE, 100, tmp_path, report=strengthen_the_motor)
    first, last = train(job, safety, one_epoch(settings), initial_policy, "crabs").curve
    assert last["steps_outside"] > 0
    assert last["margin"] > 2 * first["margin"]


def test_a_violation_stops_the_run_and_is_reported(tmp_path, monkeypatch, ledge, safety, settings, initial_policy):
    step = ledge.step

    def start_a_gale(row):
        monkeypatch.setattr(ledge, "step", lambda env, action: step(env, action + 20))

    outcome = train(Job(LEDGE, 100, tmp_path, report=start_a_gale), safety, settings, initial_policy, "crabs")
    assert 0 < outcome.crashes == outcome.curve[-1]["crashes"] == ledge.falls <= settings.copies
    assert outcome.steps + outcome.evaluation_steps == ledge.steps
    assert outcome.refuted and "stopped early" in outcome.notes[0]
    with pytest.raises(ProofshieldError, match="refuted"):
        GuardedAgent.load(tmp_path / "agent.pt")
    assert GuardedAgent.load(tmp_path / "agent.pt", allow_refuted=True).refuted


def test_says_when_escapes_cannot_be_measured(tmp_path, safety, settings, initial_policy):
    job = Job(LEDGE, 100, tmp_path, {"placeable": False})
    outcome = train(job, safety, one_epoch(settings), initial_policy, "crabs")
    assert "escape_share" not in outcome.metrics
    assert "no escapes were measured" in outcome.notes[0]


def test_fails_without_a_first_certificate(tmp_path, monkeypatch, safety, settings, initial_policy):
    monkeypatch.setattr(Grower, "certify", lambda grower: "planted fault")
    with pytest.raises(ProofshieldError, match="no first certificate was found: planted fault"):
        train(Job(LEDGE, 100, tmp_path), safety, settings, initial_policy, "crabs")
    assert not (tmp_path / "agent.pt").exists()


def test_fails_without_a_safe_initial_policy(tmp_path, safety, pretraining):
    hopeless = pretraining.model_copy(
        update={"min_steps": 100, "check_every": 100, "max_steps": 100, "clearance": 0.999}
    )
    with pytest.raises(ProofshieldError, match="no safe initial policy"):
        pretrain(Job(LEDGE, 100, tmp_path), safety, hopeless)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"force": math.inf}, "axis 0 of the action space is unbounded"),
        ({"start": 2.0}, "starts in the unsafe state"),
        ({"fault": math.nan}, "reward nan"),
        ({"max_episode_steps": -1}, "no time limit"),
    ],
)
def test_refuses_a_faulty_environment(tmp_path, safety, pretraining, arguments, message):
    with pytest.raises(ProofshieldError, match=message):
        pretrain(Job(LEDGE, 100, tmp_path, arguments), safety, pretraining)


@pytest.mark.parametrize(
    ("stated", "message"),
    [
        ({"start": [1, 0]}, r"start state is unsafe: state\[0\] = 1"),
        ({"low": [-1]}, "equally long"),
        ({"low": [None, None], "high": [None, None]}, "bound nothing"),
    ],
)
def test_refuses_a_senseless_safe_set(safety, stated, message):
    with pytest.raises(ValidationError, match=message):
        SafetySettings(**safety.model_dump() | stated)


def test_a_violation_within_a_held_action_counts_once(tmp_path):
    counts = Counts()
    safety = SafetySettings(start=[0.3, -0.9], low=[-1.5, None], high=[1.5, None], hold=50)
    simulator = Simulator(Job("proofshield/Tilt-v0", 0, tmp_path), safety, counts)
    simulator.reset()
    infos = [simulator.step(torch.ones(1).numpy())[4] for _ in range(4)]
    assert [info["crash"] for info in infos] == [True, False, False, False]
    assert all(info["unsafe"] for info in infos)
    assert (counts.steps, counts.episodes, counts.crashes) == (200, 1, 1)


@pytest.mark.parametrize("name", ["pretraining", "sac", "crabs"])
def test_a_released_checkpoint_resumes(name, tmp_path, ledge):
    run, job = Run.load(RELEASED / name / "run.json"), Job(LEDGE, 100, tmp_path)
    shutil.copy(RELEASED / name / "checkpoint.pt", tmp_path)
    start = None if name == "pretraining" else RELEASED / "pretraining/agent.pt"
    outcome = job.train(method_of(name, run.config).call, run.config, start)
    assert outcome.curve[:2] == run.outcome.curve[:2]
    assert outcome.steps == run.outcome.steps
    assert ledge.steps < outcome.steps + outcome.evaluation_steps
    # Another processor rounds differently.
    assert outcome.curve[-1]["return"] == pytest.approx(run.outcome.curve[-1]["return"], abs=3)


def test_unguarded_runs_load_no_certificate_and_crabs_no_shield():
    def loaded(module):
        code = f"import sys, proofshield.crabs.{module}; print(*sys.modules)"
        return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout

    assert not re.search(r"proofshield\.crabs\.(barrier|certificate|ensemble|safeguard)", loaded("baseline"))
    assert not re.search(r"proofshield\.(shield|verify|dl|ljsl|report)", loaded("training"))


class Disguised(gym.ObservationWrapper):
    """Observes (speed, position) and so looks like the ledge itself, but hides the position's unit in `info`."""

    def observation(self, observation):
        return observation[::-1] * [1, 100]

    def reset(self, **arguments):
        return super().reset(**arguments)[0], {"unit": 100}

    def step(self, action):
        return *super().step(action)[:4], {"unit": 100}


def read_state(observation, info):
    return {"v": observation[0], "x": observation[1] / info["unit"], "spare": 7}


def is_fast(observation, info):
    return abs(observation[0]) > 0.5


def test_a_task_whose_observation_is_not_its_state(tmp_path, ledge, safety, settings, initial_policy):
    safety = safety.model_copy(update={"names": ["x", "v"]})
    job = Job(LEDGE, 100, tmp_path, wrappers=[f"{__name__}:Disguised"], state=f"{__name__}:read_state")
    outcome = train(job, safety, one_epoch(settings), initial_policy, "crabs")
    assert outcome.crashes == ledge.falls == outcome.metrics["escape_share"] == 0
    (episode,) = outcome.traces["episodes"]
    assert sum(episode["state"]["x"][1:]) == pytest.approx(outcome.curve[-1]["return"], abs=1e-3)
    assert episode["bounds"] == {"x": [-1, 1], "v": [None, None], "action": [-3, 3]}

    agent = GuardedAgent.load(job.agent_path)
    env, total = agent.protect(Disguised(gym.make(LEDGE))), 0.0
    observation, _ = env.reset(seed=0)
    for _ in range(50):
        observation, reward, *_ = env.step(agent.act(observation))
        total += reward
    assert total == pytest.approx(outcome.curve[-1]["return"], abs=1.0)
    with pytest.raises(ProofshieldError, match="need info"):
        agent.act([0.0, 0.0])


def test_the_simulator_obeys_the_reset_options_and_the_cost_of_a_task(tmp_path, safety):
    keys = {"wrappers": [f"{__name__}:Disguised"], "state": f"{__name__}:read_state", "cost": f"{__name__}:is_fast"}
    job = Job(LEDGE, 100, tmp_path, reset_options={"state": [-0.5, 0]}, **keys)
    simulator = Simulator(job, safety.model_copy(update={"names": ["x", "v"]}), Counts())
    assert simulator.reset()[0].tolist() == [-0.5, 0]
    assert [simulator.step(torch.ones(1).numpy())[4]["crash"] for _ in range(3)] == [False, True, False]
    with pytest.raises(ProofshieldError, match="a state of 2 finite numbers"):
        Simulator(job, safety, Counts()).reset()
    with pytest.raises(ProofshieldError, match="lacks 'speed'"):
        Simulator(job, safety.model_copy(update={"names": ["x", "speed"]}), Counts()).reset()


@pytest.mark.parametrize(
    ("given", "is_chosen"),
    [
        ({"epochs": 3, "certificate": {"probe_states": 10}}, False),
        ({"barrier": True}, True),
        ({"actor": {"updates": 10}}, True),
        ({"actor": {"updates": 10}, "barrier": False}, False),
    ],
)
def test_a_task_that_tunes_the_barrier_keeps_it_unless_it_says_otherwise(given, is_chosen):
    assert CrabsSettings(**given).chooses_barrier is is_chosen


@pytest.mark.parametrize(
    ("free", "barrier", "trainer"), [(0, None, "rehearsal"), (0, True, "barrier"), (1, True, "rehearsal")]
)
def test_a_barrier_is_given_on_request_unless_a_free_number_is_unbounded(tmp_path, free, barrier, trainer):
    safety = SafetySettings(start=[0, 0], low=[-1, None], high=[1, None], free=free)
    policy = RELEASED / "pretraining/agent.pt"
    assert trainer in _choose(Job(LEDGE, 0, tmp_path), safety, CrabsSettings(barrier=barrier), policy)
