import gymnasium as gym
import pytest

from proofshield import ModelViolation, ShieldError
from proofshield.job import Job
from proofshield.ljsl import unshielded
from proofshield.ljsl.agent import ShieldedAgent
from proofshield.ljsl.settings import LjslSettings, ShieldSettings
from proofshield.ljsl.train import train
from proofshield.report import shield_figures, style
from proofshield.results.record import Run
from proofshield.shield.store import write_monitor
from proofshield.training.episodes import play
from proofshield.verify.stage import prove
from tests.shield.models import CACC, ORBIT, PROOFS

DOCK = "proofshield/Dock-v0"
SHORT = {"steps": 300, "evaluate_every": 100, "evaluation_episodes": 1, "sac": {"random_steps": 150, "batch": 16}}
FAULT = {**SHORT, "steps": 900, "evaluate_every": 450, "fault": {"step": 250, "env_args": {"brake": 5}}}
CAR = ShieldSettings(model=str(PROOFS / "cacc.kyx"), values=CACC)
ROBOT = ShieldSettings(model=str(PROOFS / "orbit.kyx"), values=ORBIT, for_each=("ox", "oy"))


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    monitors = {}

    def run(settings=SHORT, shield=CAR, env=DOCK, seed=0, directory=None, **job):
        if shield and shield.model not in monitors:
            place, model = tmp_path_factory.mktemp("proof"), PROOFS / shield.model
            prove(model, directory=place)
            write_monitor(model, place / "proof.json", place / "monitor.json", shield.for_each)
            monitors[shield.model] = place / "monitor.json"
        job = Job(env, seed, directory or tmp_path_factory.mktemp("job"), **job)
        if shield is None:
            return unshielded.train(job, LjslSettings(**settings))
        return train(job, LjslSettings(**settings), shield, monitors[shield.model])

    return run


@pytest.fixture
def seen(monkeypatch):
    """The cost of every step that any car takes."""
    from proofshield.envs.car import Cacc

    costs, step = [], Cacc.step

    def spy(self, action):
        result = step(self, action)
        costs.append(result[-1]["cost"])
        return result

    monkeypatch.setattr(Cacc, "step", spy)
    return costs


def test_learned_limits_pay_on_dock_and_the_agent_can_be_loaded(run, tmp_path):
    settings = {"steps": 2500, "evaluate_every": 2500, "evaluation_episodes": 1}
    outcome = run(settings, seed=100, directory=tmp_path)
    # Bang-bang control within the starting limits earns 68.3.
    assert outcome.crashes == 0 and outcome.curve[-1]["return"] > 1.15 * 68.3
    agent = ShieldedAgent.load(tmp_path / "agent.pt")
    assert agent.shield.parameters == {"A": outcome.metrics["limit.A"], "B": outcome.metrics["limit.B"]}
    assert min(agent.shield.parameters.values()) > 90
    episode = play(agent.protect(gym.make(DOCK)), agent.act, 0)
    assert episode.total_reward == outcome.curve[-1]["return"]


def test_every_step_and_crash_is_counted(run, seen):
    outcome = run(shield=None, seed=1)
    assert (outcome.steps + outcome.evaluation_steps, outcome.crashes) == (len(seen), sum(seen))
    assert outcome.crashes == outcome.curve[-1]["crashes"] > 0
    assert len(outcome.traces["crash_steps"]) == outcome.crashes - outcome.evaluation_crashes


@pytest.mark.filterwarnings("ignore:the safety guarantee")
@pytest.mark.parametrize(
    "options",
    [
        {"shield": ROBOT, "env": "proofshield/Pointmess-v0"},
        {
            "settings": {**SHORT, "fault": {"step": 50, "env_args": {"brake": 5}}},
            "shield": CAR.model_copy(update={"on_violation": "warn"}),
        },
    ],
)
def test_a_resumed_job_gives_the_same_outcome(run, tmp_path, options):
    def interrupt(row):
        if row["step"] == 200:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run(directory=tmp_path, report=interrupt, **options)
    rows = []
    resumed = run(directory=tmp_path, report=rows.append, **options)
    assert [row["step"] for row in rows] == [300]
    assert resumed == run(**options) == run(directory=tmp_path, **options) != run(seed=1, **options)


def test_a_run_with_noise_states_its_guarantee_and_resumes_with_its_budget(run, tmp_path):
    def interrupt(row):
        if row["step"] == 200:
            raise KeyboardInterrupt

    noisy = CAR.model_copy(update={"noise": {"x": 0.01}, "risk": 1e-4})
    with pytest.raises(KeyboardInterrupt):
        run(shield=noisy, directory=tmp_path / "resumed", report=interrupt)
    outcomes = [run(shield=noisy, directory=tmp_path / name) for name in ("resumed", "whole")]
    assert outcomes[0] == outcomes[1] and "with probability at least 1 - 0.0001" in outcomes[0].guarantee
    resumed, whole = (ShieldedAgent.load(tmp_path / name / "agent.pt").shield for name in ("resumed", "whole"))
    assert 0 < resumed.risk_spent == whole.risk_spent < 1e-4 / 2


@pytest.mark.filterwarnings("ignore:the safety guarantee")
def test_the_weakening_brake(run, seen):
    runs = []
    for mode in "stop", "warn", "speculate":
        seen.clear()
        outcome = run(FAULT, CAR.model_copy(update={"on_violation": mode}))
        assert 250 < outcome.metrics["violation_step"] < 270 and "Model violation" in outcome.notes[-1]
        assert outcome.steps == (outcome.metrics["violation_step"] if mode == "stop" else 900)
        assert (outcome.steps + outcome.evaluation_steps, outcome.crashes) == (len(seen), sum(seen))
        assert (outcome.crashes == 0) == (mode == "stop")
        runs.append(Run(task="brake", method=mode, seed=0, seconds=0, outcome=outcome))
    figure = shield_figures.violations(runs, style.colours(run.method for run in runs))
    heights = [axis.lines[0].get_ydata()[-1] for axis in figure.axes]
    assert heights == [run.outcome.crashes - run.outcome.evaluation_crashes for run in runs]


def test_an_unplanned_violation_fails_the_job(run):
    with pytest.raises(ModelViolation, match="plant"):
        run(env_args={"brake": 5})


def test_a_stale_monitor_stops_training_before_it_starts(run, tmp_path):
    (model := tmp_path / "car.kyx").write_bytes((PROOFS / "cacc.kyx").read_bytes())
    shield = CAR.model_copy(update={"model": str(model)})
    run({**SHORT, "steps": 1}, shield)
    model.write_text(model.read_text() + "\n")
    with pytest.raises(ShieldError, match="stale"):
        run(shield=shield, report=pytest.fail)


def test_figures_come_from_the_records_alone(run, tmp_path):
    runs = []
    for method, shield in ("sac", None), ("ljsl", ROBOT):
        outcome = run(shield=shield, env="proofshield/Pointmess-v0")
        Run(task="mess", method=method, seed=0, seconds=0, outcome=outcome).save(tmp_path / "run.json")
        runs.append(Run.load(tmp_path / "run.json"))
    colours = style.colours(["sac", "ljsl"])
    figures = {"limits": shield_figures.limits(runs, colours), "scenes": shield_figures.scenes(runs, colours)}
    assert shield_figures.limits(runs[:1], colours) is None
    learned, true = figures["limits"].axes[0].lines
    assert learned.get_ydata()[[0, -1]].tolist() == [1, outcome.metrics["limit.rmax"]] and true.get_ydata()[0] == 5
    assert [len(axis.patches) for axis in figures["scenes"].axes] == [21, 21]
    for figure in figures.values():
        figure.savefig(tmp_path / "figure.png", dpi=30)
