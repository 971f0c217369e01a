"""CRABS tasks on the MuJoCo models that Gymnasium ships."""

from abc import abstractmethod
from importlib.resources import files

import mujoco
import numpy as np

from proofshield.envs.bounded import BoundedTask, Observation, Vector
from proofshield.envs.sketch import BODY, LIMB, Sketch


class ArticulatedTask(BoundedTask):
    """The state is the joint positions and then their velocities. Safety is judged after every physics step."""

    asset: str
    physics_steps: int
    """Physics steps in one step of the task."""
    hidden_positions = 0
    """Leading joint positions that affect nothing, and so are no part of the state."""

    def __init__(self, render_mode: str | None = None) -> None:
        self.model = mujoco.MjModel.from_xml_path(str(files("gymnasium") / "envs" / "mujoco" / "assets" / self.asset))
        self.data = mujoco.MjData(self.model)
        self._positions: Vector = self.data.qpos[self.hidden_positions :]
        self._velocities: Vector = self.data.qvel
        super().__init__(self.model.opt.timestep * self.physics_steps, render_mode)

    def _place(self, state: Vector) -> None:
        mujoco.mj_resetData(self.model, self.data)
        self._positions[:], self._velocities[:] = np.split(state, [len(self._positions)])

    def _observe(self) -> Observation:
        return np.concatenate([self._positions, self._velocities], dtype=np.float32)

    def _advance(self, action: Vector) -> tuple[float, bool]:
        self.data.ctrl[:] = self._control(action)
        crashed = False
        for _ in range(self.physics_steps):
            mujoco.mj_step(self.model, self.data)
            crashed |= not self._is_safe(*self._positions[:2].tolist())
        return float(self._reward()), crashed

    def _sketch(self) -> Sketch:
        mujoco.mj_kinematics(self.model, self.data)
        sketch = self._scenery()
        for geom in np.flatnonzero(self.model.geom_bodyid):
            radius, half_length = self.model.geom_size[geom, :2]
            centre = self.data.geom_xpos[geom, ::2]
            half = self.data.geom_xmat[geom, [2, 8]] * half_length
            colour = BODY if self.model.geom_bodyid[geom] % 2 else LIMB
            sketch.rod(tuple(centre - half), tuple(centre + half), radius, colour)
        return sketch

    def _control(self, action: Vector) -> Vector:
        return action

    @abstractmethod
    def _is_safe(self, first: float, second: float) -> bool:
        """Judge the first two positions of the state, the only ones that any task bounds."""

    @abstractmethod
    def _reward(self) -> float: ...

    @abstractmethod
    def _scenery(self) -> Sketch:
        """Draw the ground and the limits."""
