"""Arithmetic on many lanes at once, traced into machine code.

A `Lanes` stands for one number in each lane. NumPy arrays of them behave like arrays of floats, so the formulas of the
model are written once, and serve both NumPy and the compiled rollouts.
"""

import math
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from proofshield.crabs.safe_set import Array
from proofshield.native import compile_function

LANES = 32
VECTOR = f"<{LANES} x float>"
_INTRINSICS = f"""
declare {VECTOR} @llvm.fabs.v{LANES}f32({VECTOR})
declare {VECTOR} @llvm.rint.v{LANES}f32({VECTOR})
declare float @llvm.vector.reduce.fadd.v{LANES}f32(float, {VECTOR})
declare float @llvm.vector.reduce.fmax.v{LANES}f32({VECTOR})
"""
_SINE = Polynomial.cast(Chebyshev.interpolate(lambda x: np.sin(x) / x, 11, [-math.pi, math.pi])).coef[-2::-2]
"""The sine over its angle, as a polynomial in the angle's square. It is exact to rounding within ±π."""


class Program:
    """The text of one LLVM function."""

    def __init__(self) -> None:
        self.lines: list[str] = []

    def emit(self, instruction: str) -> str:
        """Add an instruction, and return the name of its value."""
        name = f"%v{len(self.lines)}"
        self.lines.append(f"{name} = {instruction}")
        return name

    def lanes(self, instruction: str) -> "Lanes":
        return Lanes(self, self.emit(instruction))

    def offset(self, pointer: str, floats: int | str) -> str:
        return self.emit(f"getelementptr float, ptr {pointer}, i64 {floats}")

    def row(self, pointer: str, index: str, floats: int | str) -> str:
        """Point at one of the rows, each of so many floats."""
        return self.offset(pointer, self.emit(f"mul i64 {index}, {floats}"))

    def load(self, pointer: str, count: int) -> Array:
        """Read numbers that have a value for each lane."""
        places = (self.offset(pointer, index * LANES) for index in range(count))
        return np.array([self.lanes(f"load {VECTOR}, ptr {place}, align 4") for place in places], dtype=object)

    def load_shared(self, pointer: str, count: int) -> Array:
        """Read numbers that are the same in all lanes."""
        places = (self.offset(pointer, index) for index in range(count))
        return np.array([self.share(self.emit(f"load float, ptr {place}")) for place in places], dtype=object)

    def store(self, pointer: str, values: Sequence["Lanes"] | Array) -> None:
        for index, value in enumerate(values):
            self.lines.append(f"store {VECTOR} {_operand(value)}, ptr {self.offset(pointer, index * LANES)}, align 4")

    def store_single(self, pointer: str, names: Sequence[str]) -> None:
        for index, name in enumerate(names):
            self.lines.append(f"store float {name}, ptr {self.offset(pointer, index)}")

    def share(self, name: str) -> "Lanes":
        first = self.emit(f"insertelement {VECTOR} poison, float {name}, i64 0")
        return self.lanes(f"shufflevector {VECTOR} {first}, {VECTOR} poison, <{LANES} x i32> zeroinitializer")

    def first(self, values: Array) -> Array:
        """Give every lane the first lane's values."""
        return np.array([self.share(each.first()) if isinstance(each, Lanes) else each for each in values], object)

    def compile(self, arrays: Sequence[str], integers: Sequence[str]) -> Any:
        """Return a function of the addresses of these arrays, and then of these integers."""
        arguments = ", ".join([*(f"ptr noalias %{name}" for name in arrays), *(f"i64 %{name}" for name in integers)])
        body = "\n".join(self.lines)
        return compile_function(f"{_INTRINSICS}\ndefine void @run({arguments}) {{\n{body}\n}}", "run", is_plain=True)


class Lanes:
    """A value of the program. Sums with 0 and products with 0 or 1 emit nothing, so a sparse model is cheap."""

    def __init__(self, program: Program, name: str) -> None:
        self.program, self.name = program, name

    def __add__(self, other: Any) -> Any:
        return self if other == 0 else self._combine("fadd", self, other)

    def __sub__(self, other: Any) -> Any:
        return self if other == 0 else self._combine("fsub", self, other)

    def __mul__(self, other: Any) -> Any:
        return 0.0 if other == 0 else self if other == 1 else self._combine("fmul", self, other)

    def __truediv__(self, other: Any) -> Any:
        return self._combine("fdiv", self, other) if isinstance(other, Lanes) else self * (1 / other)

    __radd__, __rmul__ = __add__, __mul__

    def __rsub__(self, other: Any) -> Any:
        return self._combine("fsub", other, self)

    def __rtruediv__(self, other: Any) -> Any:
        return self._combine("fdiv", other, self)

    def __abs__(self) -> "Lanes":
        return self._call("fabs")

    def rint(self) -> "Lanes":
        return self._call("rint")

    def sin(self) -> Any:
        angle = self - (self / math.tau).rint() * math.tau
        square = angle * angle
        return angle * reduce(lambda total, factor: total * square + factor, _SINE)

    def cos(self) -> Any:
        return (self + math.pi / 2).sin()

    def at_least(self, other: Any) -> "Lanes":
        return self._choose("ogt", other)

    def at_most(self, other: Any) -> "Lanes":
        return self._choose("olt", other)

    def first(self) -> str:
        return self.program.emit(f"extractelement {VECTOR} {self.name}, i64 0")

    def total(self) -> str:
        call = f"call reassoc float @llvm.vector.reduce.fadd.v{LANES}f32(float 0.0, {VECTOR} {self.name})"
        return self.program.emit(call)

    def greatest(self) -> str:
        """Every lane must hold a number."""
        return self.program.emit(f"call nnan float @llvm.vector.reduce.fmax.v{LANES}f32({VECTOR} {self.name})")

    def _combine(self, operation: str, left: Any, right: Any) -> "Lanes":
        return self.program.lanes(f"{operation} contract {VECTOR} {_operand(left)}, {_operand(right)}")

    def _call(self, name: str) -> "Lanes":
        return self.program.lanes(f"call {VECTOR} @llvm.{name}.v{LANES}f32({VECTOR} {self.name})")

    def _choose(self, comparison: str, other: Any) -> "Lanes":
        """A lane that holds NaN gets `other`."""
        keeps = self.program.emit(f"fcmp {comparison} {VECTOR} {self.name}, {_operand(other)}")
        return self.program.lanes(f"select <{LANES} x i1> {keeps}, {VECTOR} {self.name}, {VECTOR} {_operand(other)}")


def compile_rows(formula: Callable[[Array], Array], size: int) -> Callable[[Array], Array]:
    """Compile a formula of `size` numbers. The result applies it along the last axis, in single precision."""
    code = Program()
    code.lines += ["entry:", "br label %block", "block:", "%index = phi i64 [0, %entry], [%next, %block]"]
    values = formula(code.load(code.row("%inputs", "%index", size * LANES), size))
    code.store(code.row("%outputs", "%index", len(values) * LANES), values)
    code.lines += ["%next = add i64 %index, 1", "%more = icmp slt i64 %next, %count"]
    code.lines += ["br i1 %more, label %block, label %exit", "exit:", "ret void"]
    run = code.compile(["inputs", "outputs"], ["count"])

    def apply(rows: Array) -> Array:
        count = rows.size // size
        blocks = count // LANES + 1
        padded, outputs = (
            np.zeros((blocks * LANES, size), np.float32),
            np.empty((blocks, len(values), LANES), np.float32),
        )
        padded[:count] = rows.reshape(count, size)
        inputs = padded.reshape(blocks, LANES, size).mT.copy()
        run(inputs.ctypes.data, outputs.ctypes.data, blocks)
        return outputs.mT.reshape(-1, len(values))[:count].reshape(*rows.shape[:-1], len(values))

    return apply


def _operand(value: Any) -> str:
    if isinstance(value, Lanes):
        return value.name
    return f"splat (float 0x{np.float64(np.float32(value)).view(np.uint64):016X})"
