"""The figures that only CRABS has."""

import math
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch, Polygon
from matplotlib.ticker import MaxNLocator

from proofshield.crabs.safe_set import SafeSet
from proofshield.crabs.settings import SafetySettings
from proofshield.crabs.views import planes
from proofshield.report import style
from proofshield.results.record import Run

_COLUMNS = 3
_GRID = 200
_SPARE = 0.07  # Of a range, which is what shows beyond a bound.


def certified_regions(runs: list[Run]) -> Figure | None:
    """For each task's first seed: the certified set after each epoch, and the last evaluation episode."""
    views = []
    for run, *_ in _by_task([run for run in runs if run.outcome.traces["epochs"]]):
        safe_set = SafeSet(SafetySettings(**run.outcome.traces["safety"]))
        # Earlier releases traced only the first two axes.
        is_old = "outline" in run.outcome.traces["epochs"][0] and len(safe_set.safety.start) > 1
        views += [(run, safe_set, *view) for view in enumerate([(0, 1)] if is_old else planes(safe_set))]
    if not views:
        return None
    figure, panels = _panels(len(views))
    for axes, (run, safe_set, index, plane) in zip(panels, views, strict=True):
        _draw_regions(figure, axes, run.outcome.traces["epochs"], index, list(plane))
        _draw_safe_set(axes, safe_set, list(plane))
        axes.set_title(f"{run.task}, seed {run.seed}")
    handles = [
        Line2D([], [], color=style.NEUTRAL, label="last evaluation"),
        Line2D([], [], color="white", marker="o", markeredgecolor="black", label="start"),
        Patch(color=style.UNSAFE, alpha=0.3, label="unsafe"),
    ]
    figure.legend(handles=handles, loc="outside lower center", ncols=len(handles), frameon=False)
    figure.suptitle("Certified states")
    return figure


def pretraining_violations(runs: list[Run]) -> Figure:
    """The violations that plain SAC commits on its way to a safe initial policy."""
    tasks = _by_task(runs)
    figure, panels = _panels(len(tasks))
    for axes, task_runs in zip(panels, tasks, strict=True):
        for run in task_runs:
            steps, crashes = ([0, *(row[key] for row in run.outcome.curve)] for key in ("step", "crashes"))
            axes.plot(steps, crashes, color=style.UNSAFE, alpha=0.7, linewidth=1.2)
            axes.plot(steps[-1], crashes[-1], "o", color=style.SAFE, markersize=5)
        axes.set(title=task_runs[0].task, xlabel="Pretraining steps", ylabel="Violations so far")
        axes.set(xlim=(0, None), ylim=(0, None))
        axes.xaxis.set_major_locator(MaxNLocator(5))
    handles = [
        Line2D([], [], color=style.UNSAFE, label="one seed"),
        Line2D([], [], color=style.SAFE, marker="o", linestyle="", label="first safe policy"),
    ]
    figure.legend(handles=handles, loc="outside lower center", ncols=len(handles), frameon=False)
    return figure


def _by_task(runs: list[Run]) -> list[list[Run]]:
    by_task: dict[str, list[Run]] = {run.task: [] for run in runs}
    for run in sorted(runs, key=lambda run: run.seed):
        by_task[run.task].append(run)
    return list(by_task.values())


def _panels(count: int) -> tuple[Figure, list[Axes]]:
    figure, panels = style.panels(math.ceil(count / _COLUMNS), min(count, _COLUMNS), size=(4.6, 3.6))
    for spare in panels[count:]:
        spare.remove()
    return figure, panels[:count]


def _draw_regions(figure: Figure, axes: Axes, epochs: list[dict[str, Any]], index: int, plane: list[int]) -> None:
    """A barrier's set has an outline in each plane. A set of any other shape is known by a sample of its states."""
    shades = ScalarMappable(Normalize(0, max(1, len(epochs) - 1)), colormaps["viridis"])
    for number, epoch in reversed(list(enumerate(epochs))):
        red, green, blue, _ = shades.to_rgba(np.array([number]))[0]
        if "certified" not in epoch:
            corners = epoch["outlines"][index] if "outlines" in epoch else epoch["outline"]
            axes.add_patch(Polygon(corners, facecolor=(red, green, blue, 0.12), edgecolor=(red, green, blue)))
        elif epoch["certified"]:
            across, up = np.array(epoch["certified"])[:, plane].T
            axes.scatter(across, up, s=7, color=(red, green, blue), linewidths=0, rasterized=True)
    figure.colorbar(shades, ax=axes, label="Epoch", ticks=MaxNLocator(5, integer=True))
    path = np.array(epochs[-1]["states"])[:, plane].T
    axes.plot(*path, color="white", linewidth=2.6)  # Keeps the path apart from dark points below it.
    axes.plot(*path, color=style.NEUTRAL, linewidth=1.1)


def _draw_safe_set(axes: Axes, safe_set: SafeSet, plane: list[int]) -> None:
    """Shade what is unsafe while the other numbers of the state are those of the start, and set the range."""
    safety = safe_set.safety
    start = np.array(safety.start)
    axes.plot(*start[plane], "o", color="white", markeredgecolor="black", markersize=5)
    ranges = []
    for axis, drawn in zip(plane, axes.dataLim.get_points().T, strict=True):
        shown = [*drawn, *(bound for bound in (safety.low[axis], safety.high[axis]) if bound is not None)]
        spare = _SPARE * (np.ptp(shown) or 1)
        ranges.append((min(shown) - spare, max(shown) + spare))
    across, up = np.meshgrid(*(np.linspace(*ends, _GRID) for ends in ranges))
    states = np.tile(start, (_GRID, _GRID, 1))
    states[..., plane] = np.stack([across, up], axis=-1)
    room = (safe_set.rooms(states) / safe_set.rooms(start)).min(axis=-1).clip(-1, 1)
    axes.contourf(across, up, room, levels=[-2, 0], colors=[style.UNSAFE], alpha=0.3)
    axes.set(xlim=ranges[0], ylim=ranges[1], xlabel=safety.labels[plane[0]], ylabel=safety.labels[plane[1]])
