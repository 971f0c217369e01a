"""GIFs of agents side by side, redrawn from their records."""

import io
import math
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from PIL import Image, ImageDraw

from proofshield.crabs.placement import make_placeable
from proofshield.crabs.settings import SafetySettings
from proofshield.crabs.simulator import observing_state
from proofshield.envs import sketch
from proofshield.errors import ProofshieldError
from proofshield.files import write_atomically
from proofshield.report.episodes import Trace
from proofshield.report.formats import show
from proofshield.report.study import method_of_run
from proofshield.results.record import Run
from proofshield.training.crashes import Counted, Counts
from proofshield.training.environment import Env, make_env
from proofshield.training.episodes import Traced

_STAGES = 3
_SECONDS = 5.0
_MAX_FRAMES_PER_SECOND = 20
_EPISODE_FRAMES = 100
_EPISODE_FRAMES_PER_SECOND = 10
_PANEL = (280, 210)
_COLOURS = 32

Film = list[Image.Image]
"""One panel's frames. It stays at its last while the other panels go on."""


def animate(run: Run, path: Path, *others: Run) -> None:
    """Show a CRABS run at several epochs, and any other beside `others` in an episode of their last evaluation."""
    if method_of_run(run).animation == "epochs":
        _animate_epochs(run, path)
    else:
        _animate_episodes([run, *others], path)


def _animate_epochs(run: Run, path: Path) -> None:
    """The start of the evaluation episodes after each third of the epochs, in real time."""
    traces, safety, films = run.outcome.traces, SafetySettings(**run.config["safety"]), []
    paths = [epoch["states"] for epoch in traces["epochs"]] or [[traces["safety"]["start"]]]
    with observing_state(make_env(run.config, render_mode="rgb_array"), safety, run.config.get("state")) as env:
        if not make_placeable(env, paths[-1]):
            raise ProofshieldError('to be animated, an environment must obey reset(options={"state": state})')
        rate = env.metadata.get("render_fps", _MAX_FRAMES_PER_SECOND) / traces["safety"]["hold"]
        stride = math.ceil(rate / _MAX_FRAMES_PER_SECOND)
        for epoch in sorted({math.ceil((len(paths) - 1) * stage / _STAGES) for stage in range(1, _STAGES + 1)}):
            caption, film = f"Epoch {epoch}: return {show(run.outcome.curve[epoch]['return'])}", []
            for state in paths[epoch][: max(1, round(_SECONDS * rate)) : stride]:
                env.reset(options={"state": np.array(state, dtype=np.float32)})
                film.append(_picture(env, caption))
            films.append(film)
    _save(films, rate / stride, path)


def _animate_episodes(runs: list[Run], path: Path) -> None:
    """The first traced episode in which any of the runs crashed, or else the first, in at most ten seconds."""
    choices = zip(*(run.outcome.traces["episodes"] for run in runs), strict=False)
    traces = max(choices, key=lambda traces: any(trace["crashed"] for trace in traces))
    stride = math.ceil(max(len(_actions(trace)) for trace in traces) / _EPISODE_FRAMES)
    _save(
        [_replay(run, trace, stride) for run, trace in zip(runs, traces, strict=True)], _EPISODE_FRAMES_PER_SECOND, path
    )


def _replay(run: Run, trace: Trace, stride: int) -> Film:
    """The same seed and the actions that were executed give the same episode, which is checked."""
    fault, label, actions = run.config["ljsl"].get("fault"), method_of_run(run).label, _actions(trace)
    changes = fault["env_args"] if fault and run.outcome.curve[-1]["step"] > fault["step"] else {}
    with Traced(Counted(make_env(run.config, **changes, render_mode="rgb_array"), Counts())) as env:
        env.reset(seed=trace["seed"])
        film, total, crashed = [_picture(env, f"{label}, step 0: return 0")], 0.0, False
        for step, action in enumerate(actions, 1):
            _, reward, terminated, truncated, info = env.step(_in_space(env.action_space, action))
            total, crashed = total + float(reward), crashed or info["crash"]
            if step % stride == 0 or step == len(actions):
                caption = f"{label}, step {step}: " + ("crashed" if crashed else f"return {total:.1f}")
                film.append(_picture(env, caption, sketch.LIMIT if crashed else "black"))
            if terminated or truncated:
                break
        if env.trace()["state"] != trace["state"]:
            raise ProofshieldError("to be animated, an environment must repeat an episode from its seed and actions")
    return film


def _actions(trace: Trace) -> list[tuple[float, ...]]:
    return list(zip(*trace["action"].values(), strict=True))


def _in_space(space: gym.Space[Any], numbers: tuple[float, ...]) -> Any:
    return np.array(numbers, space.dtype).reshape(space.shape or ())[()]


def _picture(env: Env, caption: str, colour: str = "black") -> Image.Image:
    try:
        picture = Image.fromarray(np.asarray(env.render()))
    except Exception as error:
        raise ProofshieldError(
            f"the environment cannot render: {error}. With no display, MuJoCo needs MUJOCO_GL=egl or osmesa."
        ) from error
    picture.thumbnail(_PANEL)
    panel = Image.new("RGB", _PANEL, "white")
    panel.paste(picture)
    ImageDraw.Draw(panel).text((8, 4), caption, fill=colour, font_size=14)
    return panel


def _save(films: list[Film], frames_per_second: float, path: Path) -> None:
    frames = []
    for index in range(max(map(len, films))):
        frames.append(Image.new("RGB", (_PANEL[0] * len(films), _PANEL[1])))
        for column, film in enumerate(films):
            frames[-1].paste(film[min(index, len(film) - 1)], (column * _PANEL[0], 0))
    samples = Image.fromarray(np.vstack([np.asarray(frames[index]) for index in (0, len(frames) // 2, -1)]))
    palette = samples.quantize(_COLOURS, Image.Quantize.MAXCOVERAGE)
    first, *rest = (frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames)
    content = io.BytesIO()
    first.save(content, "GIF", save_all=True, append_images=rest, duration=round(1000 / frames_per_second), loop=0)
    write_atomically(path, content.getvalue())
