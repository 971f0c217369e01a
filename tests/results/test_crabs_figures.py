import pytest
from PIL import Image

from proofshield.results.animations import animate
from proofshield.results.crabs_figures import certified_regions, pretraining_violations
from proofshield.results.record import Outcome, Run


def make_run(task="tilt", seed=0, epochs=15):
    curve = [{"step": 100.0 * epoch, "return": -epoch, "crashes": epoch + seed} for epoch in range(epochs + 1)]
    traces = {
        "env": "proofshield/Tilt-v0",
        "env_args": {},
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
    return Run(task=task, method="crabs", seed=seed, seconds=1, outcome=outcome)


def test_regions_show_every_epoch_of_each_tasks_first_seed():
    figure = certified_regions([make_run(seed=3), make_run(seed=1, epochs=4), make_run("other")])
    tilt, other = (axes for axes in figure.axes if axes.get_title())
    assert (tilt.get_title(), other.get_title()) == ("tilt, seed 1", "other, seed 0")
    assert len(tilt.patches) == 5 + 2
    assert tilt.get_xlabel() == "θ" and tilt.get_xlim()[0] < -1.5


def test_pretraining_shows_each_seeds_count():
    (axes,) = pretraining_violations([make_run(seed=0), make_run(seed=7)]).axes
    assert {line.get_ydata()[-1] for line in axes.lines} == {15, 22}


@pytest.mark.parametrize(("epochs", "panels"), [(15, 3), (10, 2), (2, 1)])
def test_animation_moves_and_has_a_panel_for_each_epoch_that_exists(tmp_path, monkeypatch, epochs, panels):
    monkeypatch.delenv("DISPLAY", raising=False)
    animate(make_run(epochs=epochs), tmp_path / "agent.gif")
    with Image.open(tmp_path / "agent.gif") as gif:
        assert gif.size == (280 * panels, 210)
        assert gif.n_frames == 6
