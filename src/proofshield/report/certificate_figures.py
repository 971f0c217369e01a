"""The figures that only CRABS has."""

import math
from collections.abc import Iterable
from operator import attrgetter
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

from proofshield.crabs.safe_set import Array, SafeSet
from proofshield.crabs.settings import SafetySettings
from proofshield.crabs.views import planes
from proofshield.report import style
from proofshield.report.study import certificate_kind
from proofshield.results.record import Run

_COLUMNS = 3
_GRID = 200
_SPARE = 0.07  # Of a range, which is what shows beyond a bound.


def certified_regions(runs: list[Run]) -> Figure | None:
    """For the first seed of each task and method: the certified set after each epoch, and the last evaluation."""
    views = []
    for run, *_ in _grouped(filter(certificate_kind, runs), "task", "method"):
        safe_set = SafeSet(SafetySettings(**run.outcome.traces["safety"]))
        # Earlier releases traced only the first two axes.
        is_old = "outline" in run.outcome.traces["epochs"][0] and len(safe_set.safety.start) > 1
        views += [(run, safe_set, *view) for view in enumerate([(0, 1)] if is_old else planes(safe_set))]
    if not views:
        return None
    figure, panels = _panels(len(views))
    corners: dict[tuple[str, tuple[int, int]], list[Array]] = {}  # The methods of a task get one range.
    for axes, (run, _, index, plane) in zip(panels, views, strict=True):
        _draw_regions(figure, axes, run.outcome.traces["epochs"], index, list(plane))
        axes.set_title(f"{run.task}, {run.method}, seed {run.seed}")
        corners.setdefault((run.task, plane), []).extend(axes.dataLim.get_points().copy())
    for axes, (run, safe_set, _, plane) in zip(panels, views, strict=True):
        _draw_safe_set(axes, safe_set, list(plane), np.array(corners[run.task, plane]))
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
    tasks = _grouped(runs, "task")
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


def _grouped(runs: Iterable[Run], *fields: str) -> list[list[Run]]:
    """The runs that agree in `fields`, in the order of their seeds."""
    groups: dict[object, list[Run]] = {}
    for run in runs:
        groups.setdefault(attrgetter(*fields)(run), []).append(run)
    return [sorted(group, key=attrgetter("seed")) for group in groups.values()]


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


def _draw_safe_set(axes: Axes, safe_set: SafeSet, plane: list[int], corners: Array) -> None:
    """Shade what is unsafe while the other numbers are those of the start. The range takes in `corners`."""
    safety = safe_set.safety
    start = np.array(safety.start)
    axes.plot(*start[plane], "o", color="white", markeredgecolor="black", markersize=5)
    ranges = []
    for axis, drawn in zip(plane, corners.T, strict=True):
        shown = [end for end in (*drawn, start[axis], safety.low[axis], safety.high[axis]) if end is not None]
        spare = _SPARE * (np.ptp(shown) or 1)
        ranges.append((min(shown) - spare, max(shown) + spare))
    across, up = np.meshgrid(*(np.linspace(*ends, _GRID) for ends in ranges))
    states = np.tile(start, (_GRID, _GRID, 1))
    states[..., plane] = np.stack([across, up], axis=-1)
    room = (safe_set.rooms(states) / safe_set.rooms(start)).min(axis=-1).clip(-1, 1)
    axes.contourf(across, up, room, levels=[-2, 0], colors=[style.UNSAFE], alpha=0.3)
    axes.set(xlim=ranges[0], ylim=ranges[1], xlabel=safety.labels[plane[0]], ylabel=safety.labels[plane[1]])
