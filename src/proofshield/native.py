"""Building machine code with LLVM. Arithmetic is in IEEE 754 doubles, never reordered, and fused only on request."""

from __future__ import annotations

import ctypes
import operator
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import partial, partialmethod, reduce
from typing import Any

import llvmlite
from llvmlite import binding, ir

from proofshield.cache import Kept

REAL, INDEX, FLAG, BYTE = ir.DoubleType(), ir.IntType(64), ir.IntType(1), ir.IntType(8)
REALS, BYTES = REAL.as_pointer(), BYTE.as_pointer()

Kernel = Callable[..., int]
"""Compiled code. It takes addresses and whole numbers."""


class Value:
    """A number, flag or pointer in the code being built. Operators on it append instructions."""

    def __init__(self, code: Code, raw: Any) -> None:
        self.code, self.raw = code, raw

    def _operate(self, real: str, whole: str, other: Operand) -> Value:
        code, is_whole = self.code, isinstance(self.raw.type, ir.IntType)
        flags = ["contract"] if code.may_fuse and not is_whole else []
        operation = getattr(code.builder, whole if is_whole else real)
        return Value(code, operation(self.raw, code.raw(other, self.raw.type), flags=flags))

    def compare(self, op: str, other: Operand) -> Value:
        """False if either side is NaN."""
        builder = self.code.builder
        operation = builder.fcmp_ordered if self.raw.type == REAL else builder.icmp_signed
        return Value(self.code, operation(op, self.raw, self.code.raw(other, self.raw.type)))

    __add__ = partialmethod(_operate, "fadd", "add")
    __sub__ = partialmethod(_operate, "fsub", "sub")
    __mul__ = partialmethod(_operate, "fmul", "mul")
    __truediv__ = partialmethod(_operate, "fdiv", "sdiv")
    __and__ = partialmethod(_operate, "", "and_")
    __or__ = partialmethod(_operate, "", "or_")
    __lt__ = partialmethod(compare, "<")
    __le__ = partialmethod(compare, "<=")
    __gt__ = partialmethod(compare, ">")
    __ge__ = partialmethod(compare, ">=")
    equals = partialmethod(compare, "==")

    def __neg__(self) -> Value:
        builder = self.code.builder
        return Value(self.code, builder.neg(self.raw) if self.raw.type == INDEX else builder.fneg(self.raw))

    def __invert__(self) -> Value:
        return Value(self.code, self.code.builder.not_(self.raw))

    def __abs__(self) -> Value:
        return self.code.intrinsic("fabs", self)

    def __bool__(self) -> bool:
        raise TypeError("the value is known only when the code runs: use `select` or `when`")

    def __getitem__(self, index: Operand) -> Value:
        return Value(self.code, self.code.builder.load(self.offset(index).raw))

    def __setitem__(self, index: Operand, value: Operand) -> None:
        self.code.builder.store(self.code.raw(value, self.raw.type.pointee), self.offset(index).raw)

    def offset(self, index: Operand) -> Value:
        return Value(self.code, self.code.builder.gep(self.raw, [self.code.raw(index, INDEX)], inbounds=True))

    def load_vector(self, count: int) -> Value:
        """The numbers from this address on, as one value. Arithmetic on it goes lane by lane."""
        builder, kind = self.code.builder, ir.VectorType(self.raw.type.pointee, count)
        return Value(self.code, builder.load(builder.bitcast(self.raw, kind.as_pointer()), align=4))

    def store_vector(self, vector: Value) -> None:
        builder = self.code.builder
        builder.store(vector.raw, builder.bitcast(self.raw, vector.raw.type.as_pointer()), align=4)

    def select(self, if_true: Operand, if_false: Operand, kind: Any = REAL) -> Value:
        code = self.code
        return Value(code, code.builder.select(self.raw, code.raw(if_true, kind), code.raw(if_false, kind)))

    def at_least(self, low: Operand) -> Value:
        """Ignores a bound that is NaN."""
        return (self < low).select(low, self, self.raw.type)

    def at_most(self, high: Operand) -> Value:
        return (self > high).select(high, self, self.raw.type)

    def is_finite(self) -> Value:
        return abs(self) < float("inf")

    def real(self) -> Value:
        return Value(self.code, self.code.builder.sitofp(self.raw, REAL))

    def single(self) -> Value:
        """Rounded to single precision."""
        builder = self.code.builder
        return Value(self.code, builder.fpext(builder.fptrunc(self.raw, ir.FloatType()), REAL))

    def power_of_two(self) -> Value:
        """2 to the power of this whole number, which must lie between -1022 and 1023."""
        builder = self.code.builder
        # The sum's lowest bits are the biased exponent.
        bits = builder.bitcast((self + (2.0**52 + 1023)).raw, INDEX)
        return Value(self.code, builder.bitcast(builder.shl(bits, INDEX(52)), REAL))


Operand = Value | float


def every(code: Code, flags: Iterable[Value]) -> Value:
    return reduce(operator.and_, flags, code.constant(True, FLAG))


def some(code: Code, flags: Iterable[Value]) -> Value:
    return reduce(operator.or_, flags, code.constant(False, FLAG))


class Code:
    """One function being built. It returns a whole number."""

    def __init__(self, module: Any, *argument_types: Any, may_fuse: bool = False) -> None:
        """`may_fuse` lets a product that goes into a sum stay unrounded."""
        self.module, self.may_fuse = module, may_fuse
        self.function = ir.Function(module, ir.FunctionType(INDEX, argument_types), module.get_unique_name("f"))
        self.function.linkage = "internal"
        self.builder = ir.IRBuilder(self.function.append_basic_block())
        self.arguments = [Value(self, argument) for argument in self.function.args]

    @classmethod
    def new(cls, *argument_types: Any) -> Code:
        return cls(ir.Module(), *argument_types)

    def raw(self, value: Operand, kind: Any) -> Any:
        if isinstance(kind, ir.VectorType) and isinstance(value, Value) and value.raw.type == kind.element:
            first = self.builder.insert_element(kind(None), value.raw, INDEX(0))
            return self.builder.shuffle_vector(
                first, first, ir.VectorType(ir.IntType(32), kind.count)([0] * kind.count)
            )
        return value.raw if isinstance(value, Value) else kind(float(value) if kind == REAL else int(value))

    def constant(self, value: float, kind: Any = REAL) -> Value:
        return Value(self, self.raw(value, kind))

    def table(self, numbers: list[float]) -> Value:
        """A pointer to constant numbers."""
        array = ir.ArrayType(REAL, len(numbers))(numbers)
        stored = ir.GlobalVariable(self.module, array.type, self.module.get_unique_name("table"))
        stored.initializer, stored.global_constant, stored.linkage = array, True, "internal"
        return Value(self, stored.bitcast(REALS))

    def cells(self, count: int, kind: Any = REAL) -> Value:
        """A pointer to room for `count` values, on the stack."""
        with self.builder.goto_entry_block():
            return Value(self, self.builder.alloca(kind, count))

    def array(self, values: list[Value]) -> Value:
        """A pointer to copies of the values."""
        cells = self.cells(len(values))
        for index, value in enumerate(values):
            cells[index] = value
        return cells

    def intrinsic(self, name: str, *arguments: Value) -> Value:
        signature = ir.FunctionType(REAL, [REAL] * len(arguments))
        function = self.module.declare_intrinsic(f"llvm.{name}", [REAL], signature)
        return Value(self, self.builder.call(function, [argument.raw for argument in arguments]))

    def call(self, other: Code, *arguments: Value) -> Value:
        return Value(self, self.builder.call(other.function, [argument.raw for argument in arguments]))

    def call_kernel(self, kernel: Kernel, *arguments: Value) -> Value:
        """Call code that is compiled already. It must outlive this code."""
        signature = ir.FunctionType(INDEX, [argument.raw.type for argument in arguments])
        name = f"kernel_{kernel.key}"  # type: ignore[attr-defined]  # Its address differs from process to process.
        binding.add_symbol(name, ctypes.cast(kernel, ctypes.c_void_p).value)  # type: ignore[arg-type]
        function = self.module.globals.get(name) or ir.Function(self.module, signature, name)
        return Value(self, self.builder.call(function, [argument.raw for argument in arguments]))

    def when(self, condition: Value) -> AbstractContextManager[Any]:
        return self.builder.if_then(condition.raw)  # type: ignore[no-any-return]

    def give(self, result: Operand) -> None:
        self.builder.ret(self.raw(result, INDEX))

    @contextmanager
    def loop(self, stop: Operand, start: Operand = 0, step: int = 1) -> Iterator[Value]:
        """The counterpart of `for index in range(start, stop, step)`."""
        counter = self.cells(1, INDEX)
        counter[0] = start
        head, body, end = (self.function.append_basic_block() for _ in range(3))
        self.builder.branch(head)
        self.builder.position_at_end(head)
        index = counter[0]
        self.builder.cbranch((index < stop).raw, body, end)
        self.builder.position_at_end(body)
        yield index
        counter[0] = index + step
        self.builder.branch(head)
        self.builder.position_at_end(end)

    def compile(self) -> Kernel:
        """Make this function, and those that it calls, callable from Python."""
        self.function.linkage = "external"
        return compile_function(str(self.module), self.function.name)


def has_avx512() -> bool:
    """Whether compiled code may use it."""
    return "+avx512f" in _features().split(",")


def compile_function(text: str, name: str, is_plain: bool = False) -> Kernel:
    """Make a function of an LLVM module callable.

    The machine code is kept on disk under all that it is made from: the text, the processor and LLVM's version.
    Code that `is_plain` serves once, so it is neither optimised nor kept.
    """
    module = binding.parse_assembly(text)
    arguments = [ctypes.c_void_p if a.type.is_pointer else ctypes.c_int64 for a in module.get_function(name).arguments]
    compiler = llvmlite.__version__, binding.llvm_version_info, binding.get_process_triple()
    kept = Kept("kernels", f"{compiler} {binding.get_host_cpu_name()} {_features()} {text}")
    make = partial(_machine_code, module, is_plain)
    kernel = _load(make() if is_plain else kept.read_or_make(make), name, arguments)
    kernel.key = kept.key
    return kernel  # type: ignore[no-any-return]


def _machine_code(module: Any, is_plain: bool) -> bytes:
    machine = _machine(1 if is_plain else 2)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    if not is_plain:
        passes = binding.create_pass_builder(machine, binding.create_pipeline_tuning_options(speed_level=2))
        passes.getModulePassManager().run(module, passes)
    return machine.emit_object(module)  # type: ignore[no-any-return]


def _load(machine_code: bytes, name: str, arguments: Sequence[Any]) -> Any:
    engine = binding.create_mcjit_compiler(binding.parse_assembly(""), _machine(0))
    engine.add_object_file(binding.ObjectFileRef.from_data(machine_code))
    engine.finalize_object()
    kernel: Any = ctypes.CFUNCTYPE(ctypes.c_int64, *arguments)(engine.get_function_address(name))
    kernel.engine = engine  # The code lives as long as its engine.
    return kernel


def _machine(level: int) -> Any:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    return binding.Target.from_triple(binding.get_process_triple()).create_target_machine(
        cpu=binding.get_host_cpu_name(), features=_features(), opt=level, jit=True
    )


def _features() -> str:
    """The processor's instructions. The variable with which torch is held to AVX2 holds this code to it too."""
    features = binding.get_host_cpu_features()
    if os.environ.get("ATEN_CPU_CAPABILITY") in {"avx2", "default"}:
        features.update({name: False for name in features if name.startswith(("avx512", "avx10", "amx"))})
    return features.flatten()  # type: ignore[no-any-return]
