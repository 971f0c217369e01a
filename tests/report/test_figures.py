import gymnasium as gym
import pytest
from PIL import Image

from proofshield.errors import ProofshieldError
from proofshield.methods import METHODS
from proofshield.report.animations import animate
from proofshield.report.certificate_figures import certified_regions, pretraining_violations
from proofshield.report.episodes import episodes_over_time
from proofshield.report.style import colours
from proofshield.results.record import Outcome, Run
from proofshield.training.crashes import Counted, Counts
from proofshield.training.episodes import Traced


def make_run(task="tilt", seed=0, epochs=15):
    curve = [{"step": 100.0 * epoch, "return": -epoch, "crashes": epoch + seed} for epoch in range(epochs + 1)]
    traces = {
        "safety": {"start": [0, 0], "low": [-1.5, None], "high": [1.5, None], "names": ["θ", "ω"], "hold": 1},
        "epochs": [
            {
                "outline": [[-0.1 - 0.05 * epoch, -1], [0.1, -1], [0.1, 1]],
                "states": [[0.01 * epoch * step, 0] for step in range(6)],
            }
            for epoch in range(epochs + 1)
        ],
    }
    outcome = Outcome(steps=1, episodes=1, crashes=0, curve=curve, traces=traces)
    config = {"env": "proofshield/Tilt-v0", "safety": traces["safety"]}
    return Run(task=task, method="crabs", seed=seed, seconds=1, outcome=outcome, config=config)


def test_regions_show_every_epoch_of_each_tasks_first_seed():
    figure = certified_regions([make_run(seed=3), make_run(seed=1, epochs=4), make_run("other")])
    tilt, other = (axes for axes in figure.axes if axes.get_title())
    assert (tilt.get_title(), other.get_title()) == ("tilt, crabs, seed 1", "other, crabs, seed 0")
    assert len(tilt.patches) == 5
    assert tilt.get_xlabel() == "θ" and tilt.get_xlim()[0] < -1.5
    assert [is_shaded(tilt, (angle, 0)) for angle in (-1.55, -1.45, 1.45, 1.55)] == [True, False, False, True]


def test_a_rehearsal_and_a_barrier_on_one_task_get_a_panel_each_and_one_range():
    rehearsed, barrier = make_run(seed=21), make_run(seed=20)
    rehearsed.outcome.traces["epochs"] = [{"certified": states, "states": [[0, 0]]} for states in ([], [[1, 5]])]
    barrier.method = "crabs-paper"
    dots, outlines = (axes for axes in certified_regions([rehearsed, barrier]).axes if axes.get_title())
    assert (dots.get_title(), outlines.get_title()) == ("tilt, crabs, seed 21", "tilt, crabs-paper, seed 20")
    assert (dots.collections[0].get_offsets().tolist(), len(outlines.patches)) == ([[1, 5]], 16)
    assert dots.get_ylim() == outlines.get_ylim() == pytest.approx((-1.42, 5.42))


def is_shaded(axes, point):
    return axes.collections[-1].get_paths()[0].contains_point(point)


def test_regions_show_every_bounded_axis_and_the_constraint():
    run = make_run()
    run.outcome.traces = {
        "safety": {
            "start": [0] * 5,
            "names": ["x", "y", "heat", "speed", "tilt"],
            "high": [None, None, None, 2, None],
            "constraint": "proofshield.envs.point:distance_to_disc",
        },
        "epochs": [{"certified": [[2, 1, 0, 1, 1], [0, -1, 0, 0, 0]], "states": [[0] * 5]}],
    }
    room, motion = (axes for axes in certified_regions([run]).axes if axes.get_title())
    assert [(axes.get_xlabel(), axes.get_ylabel()) for axes in (room, motion)] == [("x", "y"), ("speed", "tilt")]
    assert [is_shaded(room, point) for point in [(0.5, 0), (1, 0), (1, 0.5)]] == [False, True, False]


def test_pretraining_shows_each_seeds_count():
    (axes,) = pretraining_violations([make_run(seed=0), make_run(seed=7)]).axes
    assert {line.get_ydata()[-1] for line in axes.lines} == {15, 22}


@pytest.mark.parametrize(("epochs", "panels"), [(15, 3), (2, 2), (0, 1)])
def test_animation_moves_and_has_a_panel_for_each_epoch_that_exists(tmp_path, monkeypatch, epochs, panels):
    monkeypatch.delenv("DISPLAY", raising=False)
    animate(make_run(epochs=epochs), tmp_path / "agent.gif")
    with Image.open(tmp_path / "agent.gif") as gif:
        assert gif.size == (280 * panels, 210)
        assert gif.n_frames == (6 if epochs else 1)


def traced(method, seed, **changes):
    episode = {
        "state": {"x": [0, 0.5, 1.2, 1.3], "v": [0, 1, None, 1]},
        "action": {"push": [1, 2, -2]},
        "bounds": {"x": [None, 1], "push": [-3, 3]},
        "intervened": [],
        "crashed": False,
        "crash_step": None,
    }
    outcome = Outcome(steps=1, episodes=1, crashes=0, curve=[], traces={"episodes": [episode | changes]})
    return Run(task="mine", method=method, seed=seed, seconds=1, outcome=outcome)


def marks(axes, label):
    return [point for line in axes.lines if line.get_label() == label for point in line.get_xydata().tolist()]


def test_each_state_and_action_is_shown_with_its_bounds_interventions_and_crashes():
    runs = [traced("sac", 0), traced("sac", 1, crashed=True, crash_step=1), traced("new", 0, intervened=[2])]
    figure = episodes_over_time(runs, colours(["sac", "new"]))
    plain, guarded = figure.axes[::2], figure.axes[1::2]
    assert [axes.get_ylabel() for axes in plain] == ["x", "v", "push"]
    assert (plain[0].get_title(), guarded[0].get_title()) == ("SAC, seed 1", "new, seed 0")
    assert (marks(plain[0], "Crash"), marks(plain[2], "Crash"), marks(guarded[0], "Crash")) == (
        [[2, 1.2]],
        [[2, 2]],
        [],
    )
    assert marks(guarded[2], "Intervention") == [[2, -2]]
    assert [patch.get_y() for patch in guarded[0].patches] == [1]
    assert {y for _, y in marks(guarded[2], "Action's limit")} == {-3, 3}


def test_an_episode_of_the_first_release_is_shown_without_its_actions():
    run = traced("ljsl", 0)
    run.outcome.traces["episodes"] = [{"state": {"x": [0, 1, 2]}, "intervened": [0], "crashed": True, "scene": None}]
    (axes,) = episodes_over_time([run], colours([])).axes
    assert marks(axes, "Crash") == [[2, 2]]


def test_no_two_methods_of_a_task_share_a_colour():
    names = [*{method.name for method in METHODS}, "jsl", "other"]
    assert len({colours(names)[name] for name in names}) == len(names)


def played(method, actions):
    env = Traced(Counted(gym.make("proofshield/Traffic-v0"), Counts()))
    env.reset(seed=3)
    any(env.step(action)[2] for action in actions)
    traces = {"episodes": [env.trace() | {"seed": 3}]}
    outcome = Outcome(steps=1, episodes=1, crashes=0, curve=[], traces=traces)
    config = {"env": "proofshield/Traffic-v0", "ljsl": {}}
    return Run(task="traffic", method=method, seed=0, seconds=1, outcome=outcome, config=config)


def test_episodes_are_replayed_side_by_side_or_not_at_all(tmp_path):
    short, long = played("sac", [4, 3]), played("ljsl", [0, 1, 2, 4])
    animate(short, tmp_path / "agents.gif", long)
    with Image.open(tmp_path / "agents.gif") as gif:
        assert (gif.size, gif.n_frames) == ((560, 210), 5)
    long.outcome.traces["episodes"][0]["action"]["action"][0] = 4
    with pytest.raises(ProofshieldError, match="must repeat an episode"):
        animate(long, tmp_path / "agents.gif")
