"""Figures of shielded runs. Each function takes the runs of one task, and gives None if they lack its data."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Circle

from proofshield.results import style
from proofshield.results.record import Run

_DISCS = {"goal": (style.SAFE, 0.35), "obstacle": (style.UNSAFE, 0.55)}
_OTHER_DISC = (style.NEUTRAL, 0.15)
_INTERVENTION = "black"
_LEGEND_ENTRY_INCHES = 1.7


def figures(runs: Sequence[Run], title: str | None = None) -> dict[str, Figure]:
    """All that the runs have data for, by name. `title` is that of the task."""
    drawn = {draw.__name__: figure for draw in (limits, scenes, violations) if (figure := draw(runs)) is not None}
    for figure in drawn.values():
        figure.suptitle(f"{title or runs[0].task}: {figure.get_suptitle()}")
    return drawn


def limits(runs: Sequence[Run]) -> Figure | None:
    """Each learned parameter against training steps, a line per seed, with the true limit marked."""
    runs = [run for run in runs if run.outcome.traces.get("limits")]
    names = list(dict.fromkeys(name for run in runs for name in run.outcome.traces["limits"][0][1]))
    if not names:
        return None
    columns = min(len(names), 4)
    figure, axes = style.panels(-(-len(names) // columns), columns, (3.6, 3.0))
    for name, axis in zip(names, axes, strict=False):
        for run in (run for run in runs if name in run.outcome.traces["limits"][0][1]):
            history = run.outcome.traces["limits"]
            steps, values = [step for step, _ in history], [known[name] for _, known in history]
            axis.step([*steps, run.outcome.steps], [*values, values[-1]], where="post", alpha=0.7, **_look(run))
        if (true := runs[0].outcome.traces["true_limits"].get(name)) is not None:
            axis.axhline(true, color=style.NEUTRAL, linestyle=":", label="True limit")
        # Limits are learned early, so a linear axis would show a single jump.
        axis.set_xscale("symlog", linthresh=1, linscale=0.3)
        axis.xaxis.set_major_formatter("{x:,.0f}")
        axis.set(xlabel="Training step (log scale)", ylabel=f"Known limit {name}")
        axis.set_xlim(0, max(run.outcome.steps for run in runs))
    for unused in axes[len(names) :]:
        unused.remove()
    return _finish(figure, "learned limits")


def scenes(runs: Sequence[Run]) -> Figure | None:
    """Episodes of the last evaluation, a column per method. Methods meet the same episodes if they share a seed."""
    chosen: dict[str, Run] = {}
    for run in sorted(runs, key=lambda run: run.seed):
        if any(episode["state"] for episode in run.outcome.traces.get("episodes", ())):
            chosen.setdefault(run.method, run)
    if not chosen:
        return None
    episodes = [run.outcome.traces["episodes"] for run in chosen.values()]
    in_plane = all(e["scene"] and {"x", "y"} <= e["state"].keys() for each in episodes for e in each)
    names = list(episodes[0][0]["state"])[:2]
    rows = min(2, *map(len, episodes)) if in_plane else len(names)
    figure, axes = style.panels(rows, len(chosen), (3.4, 3.5) if in_plane else (3.6, 2.5))
    for column, (run, shown) in enumerate(zip(chosen.values(), episodes, strict=True)):
        for row in range(rows):
            axis, first = axes[row * len(chosen) + column], axes[row * len(chosen)]
            if in_plane:
                _draw_scene(axis, shown[row]["scene"])
                _draw_path(axis, run, shown[row], shown[row]["state"]["x"], shown[row]["state"]["y"])
                axis.set(xlabel="x", ylabel="y", aspect="equal")
            else:
                for episode in shown:
                    course = episode["state"][names[row]]
                    _draw_path(axis, run, episode, range(len(course)), course)
                axis.set(xlabel="Step of the episode", ylabel=names[row])
            if column:
                axis.sharex(first)
                axis.sharey(first)
                axis.autoscale()
        axes[column].set_title(f"{style.label(run.method)}, seed {run.seed}")
    return _finish(figure, "the trained agents")


def violations(runs: Sequence[Run]) -> Figure | None:
    """Crashes in training, a panel per method, for runs whose environment changed or left the model."""
    runs = [run for run in runs if "fault_step" in run.outcome.traces or "violation_step" in run.outcome.metrics]
    methods = list(dict.fromkeys(run.method for run in runs))
    if not methods:
        return None
    figure, axes = style.panels(1, len(methods), (3.6, 3.2))
    last_step = max(run.outcome.steps for run in runs)
    most = max(1, *(len(run.outcome.traces["crash_steps"]) for run in runs))
    for method, axis in zip(methods, axes, strict=True):
        own = [run.outcome for run in runs if run.method == method]
        fired = sorted(int(outcome.metrics["violation_step"]) for outcome in own if "violation_step" in outcome.metrics)
        for outcome in own:
            crashes = outcome.traces["crash_steps"]
            counts = [*range(len(crashes) + 1), len(crashes)]
            axis.step(
                [0, *crashes, outcome.steps], counts, where="post", color=style.UNSAFE, label="Crashes of one seed"
            )
            if "fault_step" in outcome.traces:
                axis.axvline(outcome.traces["fault_step"], color=style.NEUTRAL, linestyle=":", label="Fault begins")
        axis.plot(fired, np.zeros(len(fired)), "^", color=style.PALETTE[0], label="Model monitor fires")
        span = " to ".join(f"{step:,}" for step in dict.fromkeys(fired[:1] + fired[-1:]))
        axis.set_title(style.label(method) + (f"\nmonitor fires at step {span}" if fired else ""))
        axis.set(xlabel="Training step", ylabel="Crashes so far", xlim=(0, last_step), ylim=(-0.05 * most, 1.05 * most))
    return _finish(figure, "when the system leaves the model")


def _look(run: Run) -> dict[str, Any]:
    return {"color": style.colour(run.method), "label": style.label(run.method)}


def _draw_scene(axis: Axes, scene: dict[str, list[list[float]]]) -> None:
    for kind, discs in scene.items():
        colour, alpha = _DISCS.get(kind, _OTHER_DISC)
        for x, y, radius in discs:
            axis.add_patch(Circle((x, y), radius, color=colour, alpha=alpha, linewidth=0, label=kind.capitalize()))


def _draw_path(axis: Axes, run: Run, episode: dict[str, Any], across: Sequence[float], up: Sequence[float]) -> None:
    points = np.column_stack([across, up])
    axis.plot(*points.T, color=style.colour(run.method))
    axis.plot(*points[0], "o", color=style.NEUTRAL, markerfacecolor="white", markersize=6, label="Start")
    if episode["intervened"]:
        axis.plot(*points[episode["intervened"]].T, ".", color=_INTERVENTION, markersize=3, label="Shield steps in")
    if episode["crashed"]:
        axis.plot(*points[-1], "X", color="black", markersize=9, label="Crash")


def _finish(figure: Figure, title: str) -> Figure:
    """Add the title, and one legend for all panels."""
    entries: dict[str, Any] = {}
    for axis in figure.axes:
        handles, labels = axis.get_legend_handles_labels()
        entries.update(zip(labels, handles, strict=True))
    columns = int(figure.get_figwidth() / _LEGEND_ENTRY_INCHES)
    figure.legend(list(entries.values()), list(entries), loc="outside lower center", ncols=columns, frameon=False)
    figure.suptitle(title)
    return figure
