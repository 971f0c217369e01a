"""Batched matrix products: in machine code of our own on the CPU, and in torch elsewhere."""

from collections.abc import Callable, Iterator, Sequence
from ctypes import c_int64, c_void_p
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from proofshield.learners import arrays
from proofshield.learners.sac.kernels import COLUMNS, Row, compile_products
from proofshield.native import has_avx512

Step = Callable[[], object]
_relu_backward = torch.ops.aten.threshold_backward.grad_input
_MOST_FOR_ONE = 2**15
"""The most weights at which the kernel beats torch on a single sample, though it computes `COLUMNS` of them."""


class Product(NamedTuple):
    """`out = left @ right`, for whatever the two hold when it is computed. All are (count, rows, columns)."""

    left: Tensor
    right: Tensor
    out: Tensor
    relu: bool = False
    gate: Tensor | None = None
    """`out` is to be 0 wherever this is not positive."""
    by_samples: bool = False
    """Whether the sum runs over the samples. They are the columns of `right` and `out` otherwise."""


def samples(like: Tensor, count: int, rows: int, columns: int, value: float) -> Tensor:
    """A buffer for products, with a column for each sample. On the CPU, more columns lie unseen behind each row."""
    spare = _padded(columns) - columns + COLUMNS // 2  # Rows a power of two apart would compete for the cache.
    return like.new_full((count, rows, columns + spare * _is_native(like)), value)[..., :columns]


def in_turn(products: Sequence[Product]) -> Step:
    """A function that computes them."""
    is_wasteful = products[0].out.shape[-1] == 1 and sum(each.left.numel() for each in products) > _MOST_FOR_ONE
    if is_wasteful or not _is_native(products[0].out):
        return partial(_by_torch, products)
    table = np.array([row for each in products for row in _rows(each)], np.int64)
    kernel = compile_products(has_avx512())
    step = partial(kernel, c_void_p(table.ctypes.data), c_int64(len(table)))
    step.keeps = table, products  # type: ignore[attr-defined]
    return step


def _is_native(tensor: Tensor) -> bool:
    return arrays.library(tensor) is np and tensor.dtype == torch.float32


def _padded(columns: int) -> int:
    return -(-columns // COLUMNS) * COLUMNS


def _rows(product: Product) -> Iterator[Row]:
    """The unseen columns of a gradient are 0, so they add nothing to a sum over the samples."""
    by_samples = product.by_samples
    for member, (left, right, out) in enumerate(zip(*product[:3], strict=True)):
        (rows, depth), columns, gate = left.shape, out.shape[1], product.gate
        yield Row(
            by_samples=by_samples,
            rows=rows,
            columns=columns if by_samples else _padded(columns),
            depth=_padded(depth) if by_samples else depth,
            left=left.data_ptr(),
            left_row=left.stride(0),
            left_column=left.stride(1),
            right=right.data_ptr(),
            right_stride=right.stride(int(by_samples)),
            out=out.data_ptr(),
            out_row=out.stride(0),
            relu=product.relu,
            gate=0 if gate is None else gate[member].data_ptr(),
            gate_row=0 if gate is None else gate.stride(1),
        )


def _by_torch(products: Sequence[Product]) -> None:
    for left, right, out, relu, gate, _ in products:
        (torch.mul if left.shape[-1] == 1 else torch.bmm)(left, right, out=out)  # BLAS is slow at an outer product.
        if relu:
            out.relu_()
        if gate is not None:
            _relu_backward(out, gate, 0, grad_input=out)
