"""A GIF of a CRABS agent at several epochs side by side, redrawn from the states in its record."""

import io
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from PIL import Image, ImageDraw

from proofshield.crabs.placement import make_placeable
from proofshield.crabs.settings import SafetySettings
from proofshield.crabs.simulator import observing_state
from proofshield.errors import ProofshieldError
from proofshield.files import write_atomically
from proofshield.report.formats import show
from proofshield.results.record import Run
from proofshield.training.environment import make_env

_EPOCHS = (5, 10, 15)
_SECONDS = 5.0
_MAX_FRAMES_PER_SECOND = 20
_PANEL = (280, 210)
_COLOURS = 32


def animate(run: Run, path: Path) -> None:
    """Show the start of the evaluation episodes of epochs 5, 10 and 15 in real time. A shorter run shows its last."""
    traces = run.outcome.traces
    paths = [epoch["states"] for epoch in traces["epochs"]] or [[traces["safety"]["start"]]]
    episodes = {epoch: paths[epoch] for epoch in _shown_epochs(len(paths) - 1)}
    safety = SafetySettings(**run.config["safety"])
    with observing_state(make_env(run.config, render_mode="rgb_array"), safety, run.config.get("state")) as env:
        if not make_placeable(env, paths[-1]):
            raise ProofshieldError('to be animated, an environment must obey reset(options={"state": state})')
        rate = env.metadata.get("render_fps", _MAX_FRAMES_PER_SECOND) / traces["safety"]["hold"]
        stride = int(np.ceil(rate / _MAX_FRAMES_PER_SECOND))
        frames = []
        for step in range(0, min(max(map(len, episodes.values())), max(1, round(_SECONDS * rate))), stride):
            frame = Image.new("RGB", (_PANEL[0] * len(episodes), _PANEL[1]), "white")
            for column, (epoch, states) in enumerate(episodes.items()):
                frame.paste(_picture(env, states[min(step, len(states) - 1)]), (column * _PANEL[0], 0))
                caption = f"Epoch {epoch}: return {show(run.outcome.curve[epoch]['return'])}"
                ImageDraw.Draw(frame).text((column * _PANEL[0] + 8, 4), caption, fill="black", font_size=14)
            frames.append(frame)

    palette = frames[len(frames) // 2].quantize(_COLOURS, Image.Quantize.MAXCOVERAGE)
    first, *rest = (frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames)
    content = io.BytesIO()
    first.save(content, "GIF", save_all=True, append_images=rest, duration=round(1000 * stride / rate), loop=0)
    write_atomically(path, content.getvalue())


def _shown_epochs(last: int) -> list[int]:
    return sorted({min(epoch, last) for epoch in _EPOCHS})


def _picture(env: gym.Env[Any, Any], state: list[float]) -> Image.Image:
    env.reset(options={"state": np.array(state, dtype=np.float32)})
    try:
        picture = Image.fromarray(np.asarray(env.render()))
    except Exception as error:
        raise ProofshieldError(
            f"the environment cannot render: {error}. With no display, MuJoCo needs MUJOCO_GL=egl or osmesa."
        ) from error
    picture.thumbnail(_PANEL)
    return picture
