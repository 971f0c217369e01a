"""A list of matrix products in single precision, as one call of machine code.

A library's product costs more to call than to compute at these sizes, and cannot apply the ReLU on the way out.
Each kernel keeps a tile of the result in registers. At an edge it repeats the last row, which does no harm.
"""

from collections.abc import Sequence
from functools import cache
from itertools import product, zip_longest
from typing import Any, NamedTuple

from llvmlite import ir

from proofshield.native import INDEX, Code, Kernel, Value

COLUMNS = 32
"""Both kernels run over a multiple of this many samples."""
_FLOAT = ir.FloatType()


class Row(NamedTuple):
    """One product `out = left @ right`, with addresses and with strides in numbers."""

    by_samples: Any
    """Whether the sum runs over the samples. They are then contiguous in both factors, else in `right` and `out`."""
    rows: Any
    columns: Any
    depth: Any
    left: Any
    left_row: Any
    left_column: Any
    right: Any
    right_stride: Any
    out: Any
    out_row: Any
    relu: Any
    gate: Any
    """0, or a matrix where `out` is to be 0 unless it is positive."""
    gate_row: Any


@cache
def compile_products(is_wide: bool) -> Kernel:
    """The kernel takes a table of `Row`s and its length. `is_wide` fits its tiles to AVX-512's registers."""
    code = Code.new(INDEX.as_pointer(), INDEX)
    table, count = code.arguments
    tiles = _Tiles(code, 16 if is_wide else 8)
    with code.loop(count) as index:
        row = Row(*(table[index * len(Row._fields) + field] for field in range(len(Row._fields))))
        with code.when(row.by_samples.equals(0)):
            tiles.over_units(row, 8 if is_wide else 6, 2)
        with code.when(row.by_samples > 0):
            tiles.over_samples(row, 4, 4 if is_wide else 3)
    code.give(0)
    return code.compile()


class _Tiles:
    def __init__(self, code: Code, lanes: int) -> None:
        self._code, self._builder, self._lanes = code, code.builder, lanes
        self._vector = ir.VectorType(_FLOAT, lanes)
        self._zero = Value(code, self._vector([0.0] * lanes))

    def over_units(self, row: Row, height: int, width: int) -> None:
        code, lanes, builder = self._code, self._lanes, self._builder
        with code.loop(row.columns, step=width * lanes) as column, code.loop(row.rows, step=height) as top:
            rows = [(top + offset).at_most(row.rows - 1) for offset in range(height)]
            lefts = [self._at(row.left, each * row.left_row) for each in rows]
            sums = self._zeros(height * width)
            with code.loop(row.depth) as k:
                right = self._at(row.right, k * row.right_stride + column)
                rights = [self._load(right.offset(j * lanes)) for j in range(width)]
                for i, left in enumerate(lefts):
                    number = builder.insert_element(self._vector(None), left[k * row.left_column].raw, INDEX(0))
                    self._accumulate(sums[i * width :], self._shuffle(number, number, [0] * lanes), rights)
            for (i, each), j in product(enumerate(rows), range(width)):
                total, place = sums[i * width + j], column + j * lanes
                with code.when(row.relu > 0):
                    total[0] = self._cleared(total[0], "<", total[0])  # NaN stays NaN.
                with code.when(row.gate > 0):
                    total[0] = self._cleared(
                        total[0], "<=", self._load(self._at(row.gate, each * row.gate_row + place))
                    )
                out = self._at(row.out, each * row.out_row + place)
                builder.store(total[0].raw, builder.bitcast(out.raw, self._vector.as_pointer()), align=4)

    def over_samples(self, row: Row, height: int, width: int) -> None:
        code, lanes = self._code, self._lanes
        with code.loop(row.rows, step=height) as top, code.loop(row.columns, step=width) as first:
            rows = [(top + offset).at_most(row.rows - 1) for offset in range(height)]
            columns = [(first + offset).at_most(row.columns - 1) for offset in range(width)]
            sums = self._zeros(height * width)
            with code.loop(row.depth, step=lanes) as k:
                rights = [self._load(self._at(row.right, each * row.right_stride + k)) for each in columns]
                for i, each in enumerate(rows):
                    self._accumulate(sums[i * width :], self._load(self._at(row.left, each * row.left_row + k)), rights)
            totals = [total[0] for total in sums]
            for _ in range(lanes.bit_length() - 1):  # Each round adds neighbouring lanes, and packs two vectors in one.
                pairs = zip_longest(totals[::2], totals[1::2], fillvalue=self._zero)
                halves = [[self._shuffle(a.raw, b.raw, range(odd, 2 * lanes, 2)) for odd in (0, 1)] for a, b in pairs]
                totals = [even + odd for even, odd in halves]
            for index, (each, column) in enumerate(product(rows, columns)):
                total = self._builder.extract_element(totals[index // lanes].raw, INDEX(index % lanes))
                self._at(row.out, each * row.out_row + column)[0] = Value(code, total)

    def _zeros(self, count: int) -> list[Value]:
        cells = [self._code.cells(1, self._vector) for _ in range(count)]
        for cell in cells:
            cell[0] = self._zero
        return cells

    def _accumulate(self, sums: list[Value], left: Value, rights: list[Value]) -> None:
        for total, right in zip(sums, rights, strict=False):
            term = self._builder.fmul(left.raw, right.raw, flags=["contract"])
            total[0] = Value(self._code, self._builder.fadd(total[0].raw, term, flags=["contract"]))

    def _cleared(self, vector: Value, op: str, other: Value) -> Value:
        """With 0 in each lane where `other op 0`."""
        is_cleared = self._builder.fcmp_ordered(op, other.raw, self._zero.raw)
        return Value(self._code, self._builder.select(is_cleared, self._zero.raw, vector.raw))

    def _shuffle(self, first: Any, second: Any, lanes: Sequence[int]) -> Value:
        mask = ir.VectorType(ir.IntType(32), self._lanes)(list(lanes))
        return Value(self._code, self._builder.shuffle_vector(first, second, mask))

    def _at(self, address: Value, offset: Value) -> Value:
        return Value(self._code, self._builder.inttoptr(address.raw, _FLOAT.as_pointer())).offset(offset)

    def _load(self, place: Value) -> Value:
        pointer = self._builder.bitcast(place.raw, self._vector.as_pointer())
        return Value(self._code, self._builder.load(pointer, align=4))
