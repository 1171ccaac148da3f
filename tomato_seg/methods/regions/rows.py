"""Named tuples as rows of a 2-D array, so that a kernel names each value where it computes it, at no cost."""

from collections.abc import Iterator
from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic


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


def _writer(adds: bool) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        numbers = list(_flattened(builder, values[2], signature.args[2]))
        addresses = _addresses(context, builder, signature.args, values, len(numbers))
        for number, address in zip(numbers, addresses, strict=True):
            value = context.cast(builder, *number, signature.args[0].dtype)
            builder.store(builder.fadd(builder.load(address), value) if adds else value, address)

    return emit


@intrinsic
def set_row(_: Any, table: Any, row: Any, fields: Any) -> Any:
    """Write a tuple to the start of a row."""
    return types.none(table, row, fields), _writer(adds=False)


@intrinsic
def add_to_row(_: Any, table: Any, row: Any, fields: Any) -> Any:
    """Add a tuple to the start of a row of floats."""
    return types.none(table, row, fields), _writer(adds=True)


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
