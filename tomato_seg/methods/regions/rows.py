"""Named tuples as rows of a 2-D array, so that a kernel names each value where it computes it, at no cost."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from tomato_seg.runtime.jit import helper


def _addresses(context: Any, builder: Any, kinds: Any, values: Any, count: int) -> Iterator[Any]:
    """Yield pointers to the first `count` cells of the row that the first two arguments name."""
    table = context.make_array(kinds[0])(context, builder, values[0])
    row = context.cast(builder, values[1], kinds[1], types.intp)
    for column in range(count):
        at = [row, context.get_constant(types.intp, column)]
        yield cgutils.get_item_pointer(context, builder, kinds[0], table, at, boundscheck=context.enable_boundscheck)


def _flattened(builder: Any, value: Any, kind: Any) -> Iterator[tuple[Any, Any]]:
    """Yield each number in a tuple, which may hold tuples, with its type."""
    if isinstance(kind, types.BaseTuple):
        for index, inner in enumerate(kind):
            yield from _flattened(builder, builder.extract_value(value, index), inner)
    else:
        yield value, kind


def _cells(context: Any, builder: Any, signature: Any, values: Any) -> tuple[list[Any], list[Any]]:
    """Return the numbers in the tuple that is the third argument, in the table's type, and pointers to their cells."""
    kinds = signature.args
    numbers = [context.cast(builder, *number, kinds[0].dtype) for number in _flattened(builder, values[2], kinds[2])]
    return numbers, list(_addresses(context, builder, kinds, values, len(numbers)))


@intrinsic
def set_row(_: Any, table: Any, row: Any, fields: Any) -> Any:
    """Write a tuple to the start of a row."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        for number, address in zip(*_cells(context, builder, signature, values), strict=True):
            builder.store(number, address)

    return types.none(table, row, fields), emit


@intrinsic
def add_to_row(_: Any, table: Any, row: Any, fields: Any) -> Any:
    """Add a tuple to the start of a row of contiguous floats, as one vector."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        numbers, addresses = _cells(context, builder, signature, values)
        vector = ir.VectorType(numbers[0].type, len(numbers))(None)
        for column, number in enumerate(numbers):
            vector = builder.insert_element(vector, number, cgutils.int32_t(column))
        address = builder.bitcast(addresses[0], vector.type.as_pointer())
        builder.store(builder.fadd(builder.load(address, align=1), vector), address, align=1)

    return (types.none(table, row, fields), emit) if table.layout == "C" else None


@helper
def add_row(values: np.ndarray, source: int, sums: np.ndarray, target: int) -> None:
    """Add a row of `values` to one of `sums`."""
    for column in range(sums.shape[1]):
        sums[np.uint64(target), column] += values[np.uint64(source), column]


@intrinsic
def get_row(_: Any, table: Any, row: Any, named: Any) -> Any:
    """Return the start of a row as a tuple of the class `named`."""
    result = types.NamedUniTuple(table.dtype, len(named.instance_class._fields), named.instance_class)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        addresses = _addresses(context, builder, signature.args, values, len(result))
        return context.make_tuple(builder, result, [builder.load(address) for address in addresses])

    return result(table, row, named), emit


def columns(table: Any, named: Any) -> Any:
    """Return the first columns of a table as a tuple of the class `named`, outside a kernel."""
    return named(*table.T[: len(named._fields)])
