"""The sums by which noisy readings narrow a hidden constant. compile/averaging.py has their arithmetic."""

from ctypes import c_void_p
from functools import cached_property

import numpy as np

from proofshield.native import Kernel
from proofshield.shield.compile import averaging as cell
from proofshield.shield.compile.averaging import Sensor, compile_averaging
from proofshield.shield.compile.layout import Layout
from proofshield.shield.errors import ModelViolation
from proofshield.shield.memory import Memory
from proofshield.shield.noise import Budget
from proofshield.shield.tracking import Doubles


class Averager:
    """Adds the steps of one frame to the memory's sums."""

    def __init__(self, layout: Layout, memory: Memory, frame: Doubles) -> None:
        sensors = filter(None, (Sensor.of(each, layout, memory.given) for each in layout.measurements))
        self.sensors = tuple({sensor.text: sensor for sensor in sensors}.values())  # No reading may count twice.
        self._layout, self._memory, self._exchange = layout, memory, np.zeros(cell.HIGH + 1)
        self._sums = np.array([memory.sums[sensor.text].ctypes.data for sensor in self.sensors], np.uintp)
        self._arguments = [c_void_p(array.ctypes.data) for array in (memory.values, frame, self._sums, self._exchange)]

    def add_step(self, budget: Budget) -> ModelViolation | None:
        """For a step that has passed the model monitor."""
        while (number := self._kernel(*self._arguments)) > 0:
            self._exchange[cell.FIRST_SENSOR], self._exchange[cell.MEAN_WIDTH] = number, budget.spend_on_a_mean()
        return self._contradiction(self.sensors[-number - 1]) if number else None

    @cached_property
    def _kernel(self) -> Kernel:
        return compile_averaging(self._layout, self.sensors)

    def _contradiction(self, sensor: Sensor) -> ModelViolation:
        name, total, (low, high) = sensor.constant, self._memory.sums[sensor.text], self._exchange[cell.LOW :]
        remark = f". The last {total[cell.COUNT]:.0f} steps put it between {low:.7g} and {high:.7g}"
        total[cell.COUNT] = 0
        known = zip((f"least {name}", f"greatest {name}"), self._memory.interval(name).tolist(), strict=True)
        return ModelViolation("plant", f"that {name} is constant", dict(known), remark)
