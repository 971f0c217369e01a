"""The tasks. They import nothing else of the package, so the simulated physics can never lean on a model."""

from types import ModuleType

from wrapt import register_post_import_hook

TASKS = {
    "CACC": ("car:Cacc", 100),
    "Dock": ("car:Dock", 100),
    "GoalFinding": ("robot:GoalFinding", 200),
    "Pointmess": ("robot:Pointmess", 200),
    "Traffic": ("traffic:Traffic", 200),
    "Crowd": ("crowd:Crowd", 200),
    "Slope": ("train:Slope", 100),
    "Upright": ("pendulum:Upright", 200),
    "Tilt": ("pendulum:Tilt", 200),
    "Move": ("cartpole:Move", 1000),
    "Swing": ("cartpole:Swing", 1000),
    "Hover": ("hover:Hover", 1000),
    "Zoom": ("zoom:Zoom", 1000),
    "Point": ("point:Point", 100),
    "Quadrotor": ("quadrotor:Quadrotor", 250),
}
"""The class and the horizon of each environment."""


def register_with_gymnasium() -> None:
    """Register the tasks now if Gymnasium is loaded, else as soon as it is: loading it takes a fifth of a second."""
    register_post_import_hook(_register, "gymnasium")


def _register(gymnasium: ModuleType) -> None:
    for name, (entry_point, horizon) in TASKS.items():
        gymnasium.register(f"proofshield/{name}-v0", f"{__name__}.{entry_point}", max_episode_steps=horizon)
