"""Short vectors for kernels: `LANES` neighbouring values that arithmetic treats as one.

numba vectorises only innermost loops. A kernel that loops over a window for each pixel would have to turn its loops
inside out, and pass every running sum through memory; with lanes the sums stay in registers. A number that meets lanes
takes their type, and comparisons give lanes of bool for `where`.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import typeof, types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from tomato_seg.runtime.jit import helper

LANES = 32
COUNTING = np.arange(LANES, dtype=np.int32)
# For each byte, the places of its set bits, lowest first, as the eight bytes of one number.
SET_BITS = (
    np.argsort(~np.arange(256)[:, None] >> np.arange(8) & 1, kind="stable").astype(np.uint8).view(np.int64).ravel()
)

# LLVM's instruction for floats, and for integers or bools.
ARITHMETIC = {
    "add": ("fadd", "add"),
    "sub": ("fsub", "sub"),
    "mul": ("fmul", "mul"),
    "truediv": ("fdiv", None),
    "and": (None, "and_"),
    "or": (None, "or_"),
    "lshift": (None, "shl"),
    "rshift": (None, "lshr"),
}
COMPARISONS = {"lt": "<", "le": "<=", "eq": "==", "ne": "!=", "ge": ">=", "gt": ">"}


class Lanes(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Lanes({dtype})")


@register_model(Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(manager, lanes, ir.VectorType(manager.lookup(lanes.dtype).get_value_type(), LANES))


def _common(*kinds: Any) -> Lanes | None:
    """Return the one type of lanes among `kinds`, if the others are numbers."""
    others = {kind for kind in kinds if not isinstance(kind, types.Number | types.Boolean)}
    return kind if len(others) == 1 and isinstance(kind := others.pop(), Lanes) else None


def _spread(context: Any, builder: Any, value: Any, kind: Any, lanes: Lanes) -> Any:
    """Return `value` as `lanes`: a number goes into each of them."""
    if kind == lanes:
        return value
    empty = ir.Constant(context.get_value_type(lanes), None)
    first = builder.insert_element(empty, context.cast(builder, value, kind, lanes.dtype), cgutils.int32_t(0))
    return builder.shuffle_vector(first, empty, ir.Constant(ir.VectorType(cgutils.int32_t, LANES), None))


def _define(operation: Callable[..., Any], name: str) -> None:
    @type_callable(operation)
    def _typer(_: Any) -> Any:
        return lambda a, b: _common(a, b) and (Lanes(types.boolean) if name in COMPARISONS else _common(a, b))

    @lower_builtin(operation, Lanes, Lanes)
    @lower_builtin(operation, Lanes, types.Number)
    @lower_builtin(operation, types.Number, Lanes)
    def _emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lanes: Any = _common(*signature.args)
        a, b = (_spread(context, builder, *pair, lanes) for pair in zip(values, signature.args, strict=True))
        is_float = isinstance(lanes.dtype, types.Float)
        if name == "rshift" and lanes.dtype.signed:
            return builder.ashr(a, b)
        if name in ARITHMETIC:
            return getattr(builder, str(ARITHMETIC[name][not is_float]))(a, b)
        if is_float:
            return (builder.fcmp_unordered if name == "ne" else builder.fcmp_ordered)(COMPARISONS[name], a, b)
        return (builder.icmp_signed if lanes.dtype.signed else builder.icmp_unsigned)(COMPARISONS[name], a, b)


for _name in [*ARITHMETIC, *COMPARISONS]:
    _define(getattr(operator, f"__{_name}__"), _name)
for _name in ARITHMETIC:
    _define(getattr(operator, f"__i{_name}__"), _name)


def _address(context: Any, builder: Any, kinds: Any, values: Any) -> Any:
    """Return a pointer to the lanes from a flat position of an array on."""
    array = context.make_array(kinds[0])(context, builder, values[0])
    at = context.cast(builder, values[1], kinds[1], types.intp)
    if context.enable_boundscheck:
        for end in (at, builder.add(at, at.type(LANES - 1))):
            cgutils.do_boundscheck(context, builder, end, array.nitems)
    return builder.bitcast(builder.gep(array.data, [at]), context.get_value_type(Lanes(kinds[0].dtype)).as_pointer())


@intrinsic
def load(_: Any, array: Any, at: Any) -> Any:
    """Return the lanes that start at a flat position of a contiguous array."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature.args, values), align=1)

    return (Lanes(array.dtype)(array, at), emit) if array.layout == "C" else None


@intrinsic
def store(_: Any, array: Any, at: Any, lanes: Any) -> Any:
    """Write lanes from a flat position of a contiguous array on."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, signature.args, values), align=1)

    return (types.none(array, at, lanes), emit) if array.layout == "C" and lanes == Lanes(array.dtype) else None


@intrinsic
def filled(_: Any, value: Any) -> Any:
    """Return lanes of the type of `value` that all hold it."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _spread(context, builder, values[0], value, signature.return_type)

    return Lanes(value)(value), emit


@intrinsic
def where(_: Any, condition: Any, a: Any, b: Any) -> Any:
    """Return `a` in the lanes in which `condition` holds, and `b` in the others."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(values[1:], signature.args[1:], strict=True)
        return builder.select(values[0], *(_spread(context, builder, *pair, signature.return_type) for pair in pairs))

    lanes = _common(a, b)
    return lanes and (lanes(condition, a, b), emit)


@intrinsic
def any_lane(_: Any, condition: Any) -> Any:
    """Return whether `condition` holds in any lane."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return cgutils.is_not_null(builder, builder.bitcast(values[0], ir.IntType(LANES)))

    return types.boolean(condition), emit


@intrinsic
def list_lanes(_: Any, condition: Any, first: Any, out: Any, count: Any) -> Any:
    """Append `first` plus the number of each lane in which `condition` holds to `out[:count]`; return the new count.

    `out` is of 32 bits, with room for `LANES` more. There are no branches: a table lists the set bits of each byte.
    """

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        _address(context, builder, signature.args[2:], values[2:])  # Checks the bounds.
        target = context.make_array(out)(context, builder, values[2]).data
        table = context.make_constant_array(builder, typeof(SET_BITS), SET_BITS)
        table = context.make_array(typeof(SET_BITS))(context, builder, table).data
        bits, size = builder.bitcast(values[0], ir.IntType(LANES)), values[3]
        start, eight = context.cast(builder, values[1], first, types.uint32), ir.VectorType(cgutils.int32_t, 8)
        for low in range(0, LANES, 8):
            byte = builder.zext(builder.and_(builder.lshr(bits, bits.type(low)), bits.type(255)), size.type)
            found = builder.bitcast(builder.load(builder.gep(table, [byte])), ir.VectorType(cgutils.int8_t, 8))
            base = builder.insert_element(eight(None), builder.add(start, start.type(low)), cgutils.int32_t(0))
            found = builder.add(builder.zext(found, eight), builder.shuffle_vector(base, base, eight(None)))
            builder.store(found, builder.bitcast(builder.gep(target, [size]), eight.as_pointer()), align=1)
            size = builder.add(size, builder.ctpop(byte))
        return size

    return (types.int64(condition, first, out, types.int64), emit) if out.dtype.bitwidth == 32 else None


@intrinsic
def lane_sum(_: Any, lanes: Any) -> Any:
    """Return the sum of lanes of floats, added in halves."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        total, count = values[0], LANES
        while count := count // 2:
            halves = (ir.VectorType(cgutils.int32_t, count)(list(range(at, at + count))) for at in (0, count))
            total = builder.fadd(*(builder.shuffle_vector(total, total, half) for half in halves))
        return builder.extract_element(total, cgutils.int32_t(0))

    return lanes.dtype(lanes), emit


@intrinsic
def as_float(_: Any, lanes: Any) -> Any:
    """Return lanes of int32 or float32 as float32."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        floats = context.get_value_type(signature.return_type)
        return values[0] if lanes == signature.return_type else builder.sitofp(values[0], floats)

    return Lanes(types.float32)(lanes), emit


@helper
def scratch(count: int) -> np.ndarray:
    """Return room for `count` lanes of float32 that starts on a cache line, where storing them is quickest."""
    room = np.empty(count * LANES + 16, np.float32)
    return room[-np.int64(room.ctypes.data) // 4 % 16 :]
