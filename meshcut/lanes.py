"""Four float64 values in one vector register, for kernels.

A mesh row has a few dozen entries. LLVM does not vectorise loops that short, nor a minimum or a
logarithm without fastmath, so the kernels spell the vectors out. They compile for any processor.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending
from numba.core import cgutils, types
from numba.extending import lower_builtin, models, register_model, type_callable

LANES = 4

Lanes = Any  # a value of the Numba type below; it never reaches Python

# Callers omit the typing context, which is the first parameter of each definition.
intrinsic: Callable[[Any], Callable[..., Any]] = extending.intrinsic

_DOUBLES = ir.VectorType(ir.DoubleType(), LANES)
_WORDS = ir.VectorType(ir.IntType(64), LANES)
_INDICES = ir.VectorType(ir.IntType(32), LANES)


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="meshcut.Lanes")


_lanes = _LanesType()


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes_type: Any) -> None:
        super().__init__(manager, lanes_type, _DOUBLES)


def _shuffle(builder: Any, a: Any, b: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(a, b, ir.Constant(_INDICES, order))


def _spread(builder: Any, value: Any) -> Any:
    if value.type == _DOUBLES:
        return value
    first = builder.insert_element(ir.Constant(_DOUBLES, ir.Undefined), value, ir.IntType(32)(0))
    return _shuffle(builder, first, first, [0] * LANES)


def _smaller(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


def _llvm(builder: Any, name: str, *arguments: Any) -> Any:
    signature = ir.FunctionType(_DOUBLES, [_DOUBLES] * len(arguments))
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.v4f64")
    return builder.call(function, arguments)


def _lowering(emit: Callable[..., Any]) -> Callable[..., Any]:
    """Numba's form of `emit(builder, *vectors)`. A float argument fills every lane."""
    return lambda context, builder, signature, arguments: emit(
        builder, *(_spread(builder, argument) for argument in arguments)
    )


def _overload_operator(function: Any, emit: Callable[..., Any]) -> None:
    pairs = [(_lanes, _lanes), (_lanes, types.float64), (types.float64, _lanes)]
    type_callable(function)(lambda context: lambda a, b: _lanes if (a, b) in pairs else None)
    for pair in pairs:
        lower_builtin(function, *pair)(_lowering(emit))


_overload_operator(operator.add, ir.IRBuilder.fadd)
_overload_operator(operator.sub, ir.IRBuilder.fsub)
_overload_operator(operator.mul, ir.IRBuilder.fmul)
_overload_operator(operator.truediv, ir.IRBuilder.fdiv)


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.bitcast(builder.gep(array.data, [arguments[1]]), _DOUBLES.as_pointer())


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """array[index:index + 4] of a contiguous array, unchecked."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=8)

    return _lanes(array, types.int64), emit


@intrinsic
def store(_: Any, array: Any, index: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=8)
        return context.get_dummy_value()

    return types.none(array, types.int64, _lanes), emit


@intrinsic
def fill(_: Any, value: Any) -> Any:
    return _lanes(types.float64), _lowering(lambda builder, vector: vector)


@intrinsic
def minimum(_: Any, a: Any, b: Any) -> Any:
    return _lanes(a, b), _lowering(_smaller)


@intrinsic
def maximum(_: Any, a: Any, b: Any) -> Any:
    return _lanes(a, b), _lowering(
        lambda builder, x, y: builder.select(builder.fcmp_ordered(">", x, y), x, y)
    )


@intrinsic
def absolute(_: Any, a: Any) -> Any:
    return _lanes(a), _lowering(lambda builder, x: _llvm(builder, "fabs", x))


@intrinsic
def sqrt(_: Any, a: Any) -> Any:
    return _lanes(a), _lowering(lambda builder, x: _llvm(builder, "sqrt", x))


@intrinsic
def least(_: Any, a: Any) -> Any:
    """The smallest lane."""

    def emit(builder: Any, x: Any) -> Any:
        x = _smaller(builder, x, _shuffle(builder, x, x, [2, 3, 0, 1]))
        x = _smaller(builder, x, _shuffle(builder, x, x, [1, 0, 3, 2]))
        return builder.extract_element(x, ir.IntType(32)(0))

    return types.float64(a), _lowering(emit)


@intrinsic
def least_of_each(_: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    """The smallest lanes of four vectors, as one vector."""

    def emit(builder: Any, *rows: Any) -> Any:
        def fold(x: Any, y: Any, one: list[int], other: list[int]) -> Any:
            return _smaller(builder, _shuffle(builder, x, y, one), _shuffle(builder, x, y, other))

        upper = fold(rows[0], rows[1], [0, 4, 2, 6], [1, 5, 3, 7])
        lower = fold(rows[2], rows[3], [0, 4, 2, 6], [1, 5, 3, 7])
        return fold(upper, lower, [0, 1, 4, 5], [2, 3, 6, 7])

    return _lanes(a, b, c, d), _lowering(emit)


@intrinsic
def log(_: Any, a: Any) -> Any:
    """The natural logarithm of positive normal numbers, to a few units in the last place."""

    def emit(builder: Any, x: Any) -> Any:
        def words(value: int) -> Any:
            return ir.Constant(_WORDS, [value] * LANES)

        def doubles(value: float) -> Any:
            return ir.Constant(_DOUBLES, [value] * LANES)

        # Split x into 2^exponent · mantissa, with the mantissa in [√½, √2).
        root_half, one, two_to_52 = 0x3FE6A09E667F3BCD, 0x3FF << 52, 0x433 << 52
        shifted = builder.add(builder.bitcast(x, _WORDS), words(one - root_half))
        biased = builder.or_(builder.lshr(shifted, words(52)), words(two_to_52))
        exponent = builder.fsub(builder.bitcast(biased, _DOUBLES), doubles(2.0**52 + 1023))
        fraction = builder.and_(shifted, words((1 << 52) - 1))
        mantissa = builder.bitcast(builder.add(fraction, words(root_half)), _DOUBLES)
        # log(mantissa) = 2 atanh(s), and |s| < 0.172 makes ten terms enough.
        s = builder.fdiv(builder.fsub(mantissa, doubles(1.0)), builder.fadd(mantissa, doubles(1.0)))
        # Estrin's scheme: pairing the terms keeps the chain of dependent steps short.
        power, terms = builder.fmul(s, s), [doubles(2 / odd) for odd in range(1, 20, 2)]
        while len(terms) > 1:
            pairs = zip(terms[::2], terms[1::2], strict=False)
            unpaired = terms[-1:] if len(terms) % 2 else []
            terms = [_llvm(builder, "fmuladd", high, power, low) for low, high in pairs] + unpaired
            power = builder.fmul(power, power)
        log_2 = doubles(0.6931471805599453)
        return _llvm(builder, "fmuladd", exponent, log_2, builder.fmul(s, terms[0]))

    return _lanes(a), _lowering(emit)
