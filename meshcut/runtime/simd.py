"""One vector register of four float64 values, for kernels.

A mesh row has a few dozen entries. LLVM does not vectorise loops that short, nor a minimum or a
logarithm without fastmath, so the kernels spell the vectors out. They compile for any processor.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending
from numba.core import cgutils, types
from numba.extending import lower_builtin, models, register_model, type_callable

from meshcut.runtime.jit import formula

LANES = 4
LOG_2 = math.log(2)

Vector = Any  # a value of the Numba type below; it never reaches Python

# Callers omit the typing context, which is the first parameter of each definition.
intrinsic: Callable[[Any], Callable[..., Any]] = extending.intrinsic

_DOUBLES = ir.VectorType(ir.DoubleType(), LANES)
_WORDS = ir.VectorType(ir.IntType(64), LANES)
_INDEX = ir.IntType(32)


class _VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="meshcut.Vector")


_vector = _VectorType()


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector_type: _VectorType) -> None:
        super().__init__(manager, vector_type, _DOUBLES)


def _result_type(*operands: Any) -> _VectorType | None:
    """A vector, if the operands are vectors and floats and not all floats."""
    kinds = {operand for operand in operands if not isinstance(operand, types.Float)}
    return _vector if kinds == {_vector} else None


def _reals(value: float) -> Any:
    return ir.Constant(_DOUBLES, [value] * LANES)


def _words(value: int) -> Any:
    return ir.Constant(_WORDS, [value] * LANES)


def _shuffle(builder: Any, a: Any, b: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(a, b, ir.Constant(ir.VectorType(_INDEX, len(order)), order))


def _spread(builder: Any, value: Any) -> Any:
    if value.type == _DOUBLES:
        return value
    first = builder.insert_element(ir.Constant(_DOUBLES, ir.Undefined), value, _INDEX(0))
    return _shuffle(builder, first, first, [0] * LANES)


def _smaller(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


def _larger(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _llvm(builder: Any, name: str, *arguments: Any) -> Any:
    signature = ir.FunctionType(_DOUBLES, [_DOUBLES] * len(arguments))
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.v4f64")
    return builder.call(function, arguments)


def _lowering(emit: Callable[..., Any]) -> Callable[..., Any]:
    """Numba's form of `emit(builder, *vectors)`. A float argument fills every lane."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return emit(builder, *(_spread(builder, argument) for argument in arguments))

    return lower


def _lane_by_lane(emit: Callable[..., Any], *operands: Any) -> Any:
    return _result_type(*operands) and (_vector(*operands), _lowering(emit))


def _overload_operator(function: Any, emit: Callable[..., Any]) -> None:
    type_callable(function)(lambda context: lambda a, b: _result_type(a, b))
    for pair in (_VectorType, _VectorType), (_VectorType, types.Float), (types.Float, _VectorType):
        lower_builtin(function, *pair)(_lowering(emit))


_overload_operator(operator.add, ir.IRBuilder.fadd)
_overload_operator(operator.sub, ir.IRBuilder.fsub)
_overload_operator(operator.mul, ir.IRBuilder.fmul)
_overload_operator(operator.truediv, ir.IRBuilder.fdiv)


def _keep_rolled(builder: Any) -> None:
    """An empty instruction, which stops LLVM from unrolling the loop that it is in.

    A loop over a row has a few turns, and would spend them choosing among its unrolled forms.
    """
    builder.asm(ir.FunctionType(ir.VoidType(), []), "", "", [], side_effect=True)


@intrinsic
def keep_rolled(_: Any) -> Any:
    """For a short loop with no `store`, which does the same."""

    def emit(context: Any, builder: Any, *_: Any) -> Any:
        _keep_rolled(builder)
        return context.get_dummy_value()

    return types.none(), emit


def data_of(context: Any, builder: Any, array_type: Any, array: Any) -> Any:
    """Return a pointer to an array's first entry."""
    if array_type.layout != "C":
        raise TypeError(f"an unchecked access needs a contiguous array, not {array_type}")
    return context.make_array(array_type)(context, builder, array).data


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Return a pointer to four entries of an array, in the array's own precision."""
    data = data_of(context, builder, signature.args[0], arguments[0])
    entries = ir.VectorType(context.get_data_type(signature.args[0].dtype), LANES)
    return builder.bitcast(builder.gep(data, [arguments[1]]), entries.as_pointer())


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """array[index:index + 4] of a contiguous array, as float64, unchecked."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        entries = builder.load(_address(context, builder, signature, arguments), align=4)
        return entries if array.dtype == types.float64 else builder.fpext(entries, _DOUBLES)

    return _vector(array, types.int64), emit


@intrinsic
def store(_: Any, array: Any, index: Any, value: Any) -> Any:
    """Write array[index:index + 4], unchecked. A float32 array gets the nearest values."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        entries = arguments[2]
        if array.dtype == types.float32:
            entries = builder.fptrunc(entries, ir.VectorType(ir.FloatType(), LANES))
        builder.store(entries, _address(context, builder, signature, arguments), align=4)
        _keep_rolled(builder)
        return context.get_dummy_value()

    return types.none(array, types.int64, _vector), emit


@intrinsic
def item(_: Any, array: Any, index: Any) -> Any:
    """array[index] of a contiguous array, with no test for a negative index."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = data_of(context, builder, array, arguments[0])
        return builder.load(builder.gep(data, [arguments[1]]))

    return array.dtype(array, types.int64), emit


@intrinsic
def any_of_eight(_: Any, flags: Any, index: Any) -> Any:
    """flags[index:index + 8].any() of a contiguous array, unchecked."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data, word = data_of(context, builder, flags, arguments[0]), ir.IntType(64)
        address = builder.bitcast(builder.gep(data, [arguments[1]]), word.as_pointer())
        return builder.icmp_unsigned("!=", builder.load(address, align=1), word(0))

    return types.boolean(flags, types.int64), emit


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Ask for array[index] to be cached. Any index is harmless."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = data_of(context, builder, array, arguments[0])
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INDEX, _INDEX, _INDEX])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, _INDEX(0), _INDEX(3), _INDEX(1)])
        return context.get_dummy_value()

    return types.none(array, types.int64), emit


@intrinsic
def fill(_: Any, value: Any) -> Any:
    return _vector(types.float64), _lowering(lambda builder, vector: vector)


@intrinsic
def of(_: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = ir.Constant(_DOUBLES, ir.Undefined)
        for lane, value in enumerate(arguments):
            vector = builder.insert_element(vector, value, _INDEX(lane))
        return vector

    return _vector(*[types.float64] * LANES), emit


@intrinsic
def minimum(_: Any, a: Any, b: Any) -> Any:
    return _lane_by_lane(_smaller, a, b)


@intrinsic
def maximum(_: Any, a: Any, b: Any) -> Any:
    return _lane_by_lane(_larger, a, b)


@intrinsic
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a × b + c, in one instruction where the processor has it."""
    return _lane_by_lane(lambda builder, *vectors: _llvm(builder, "fmuladd", *vectors), a, b, c)


@intrinsic
def if_less(_: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    def emit(builder: Any, x: Any, y: Any, *choices: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", x, y), *choices)

    return _lane_by_lane(emit, a, b, then, otherwise)


@intrinsic
def positive(_: Any, a: Any) -> Any:
    """Raised to a tiny normal number, for a logarithm or a divisor."""
    return _lane_by_lane(lambda builder, x: _larger(builder, x, _reals(1e-300)), a)


@intrinsic
def absolute(_: Any, a: Any) -> Any:
    return _lane_by_lane(lambda builder, x: _llvm(builder, "fabs", x), a)


@intrinsic
def sqrt(_: Any, a: Any) -> Any:
    return _lane_by_lane(lambda builder, x: _llvm(builder, "sqrt", x), a)


def _across_lanes(combine: Callable[..., Any]) -> Any:
    def emit(builder: Any, x: Any) -> Any:
        x = combine(builder, x, _shuffle(builder, x, x, [2, 3, 0, 1]))
        x = combine(builder, x, _shuffle(builder, x, x, [1, 0, 3, 2]))
        return builder.extract_element(x, _INDEX(0))

    return types.float64(_vector), _lowering(emit)


@intrinsic
def least(_: Any, a: Any) -> Any:
    """The smallest of four lanes."""
    return _across_lanes(_smaller)


@intrinsic
def total(_: Any, a: Any) -> Any:
    return _across_lanes(ir.IRBuilder.fadd)


@intrinsic
def least_of_each(_: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    """The smallest lanes of four vectors of four, as one vector."""

    def emit(builder: Any, *rows: Any) -> Any:
        def fold(x: Any, y: Any, one: list[int], other: list[int]) -> Any:
            return _smaller(builder, _shuffle(builder, x, y, one), _shuffle(builder, x, y, other))

        upper = fold(rows[0], rows[1], [0, 4, 2, 6], [1, 5, 3, 7])
        lower = fold(rows[2], rows[3], [0, 4, 2, 6], [1, 5, 3, 7])
        return fold(upper, lower, [0, 1, 4, 5], [2, 3, 6, 7])

    return _vector(*[_vector] * 4), _lowering(emit)


def _polynomial(builder: Any, x: Any, coefficients: list[float]) -> Any:
    """Use Estrin's scheme: pairing the terms keeps the chain of dependent steps short."""
    terms = [_reals(coefficient) for coefficient in coefficients]
    while len(terms) > 1:
        pairs = zip(terms[::2], terms[1::2], strict=False)
        unpaired = terms[-1:] if len(terms) % 2 else []
        terms = [_llvm(builder, "fmuladd", high, x, low) for low, high in pairs] + unpaired
        x = builder.fmul(x, x)
    return terms[0]


def _bits(value: float) -> int:
    return int(np.float64(value).view(np.int64))


@intrinsic
def log_parts(_: Any, a: Any) -> Any:
    """For a positive normal x, the whole n and the small s with log x = n log 2 + 2 artanh s."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        # Split x into 2^exponent · mantissa, with the mantissa in [√½, √2).
        x, root_half = builder.bitcast(arguments[0], _WORDS), _bits(0.5**0.5)
        shifted = builder.add(x, _words(_bits(1.0) - root_half))
        biased = builder.or_(builder.lshr(shifted, _words(52)), _words(_bits(2.0**52)))
        exponent = builder.fsub(builder.bitcast(biased, _DOUBLES), _reals(2.0**52 + 1023))
        fraction = builder.and_(shifted, _words((1 << 52) - 1))
        mantissa = builder.bitcast(builder.add(fraction, _words(root_half)), _DOUBLES)
        s = builder.fdiv(builder.fsub(mantissa, _reals(1.0)), builder.fadd(mantissa, _reals(1.0)))
        return context.make_tuple(builder, signature.return_type, [exponent, s])

    return types.UniTuple(_vector, 2)(_vector), emit


@intrinsic
def twice_artanh(_: Any, a: Any) -> Any:
    """Only for the s of `log_parts`, whose square is under 0.03."""

    def emit(builder: Any, s: Any) -> Any:
        # On that range, seven Chebyshev terms do for the series' tail what nine of its own would.
        tail = np.polynomial.Polynomial([2 / (2 * k + 1) for k in range(1, 13)])
        short = tail.convert([0, 0.03], np.polynomial.Chebyshev).truncate(7)
        coefficients = [2.0, *short.convert(kind=np.polynomial.Polynomial).coef.astype(float)]
        return builder.fmul(s, _polynomial(builder, builder.fmul(s, s), coefficients))

    return _lane_by_lane(emit, a)


@formula
def log(x: Vector) -> Vector:
    """The natural logarithm of positive normal numbers, to a few units in the last place."""
    exponent, s = log_parts(x)
    return multiply_add(exponent, LOG_2, twice_artanh(s))


@intrinsic
def decay(_: Any, a: Any) -> Any:
    """e^−x and 1 − e^−x for x ≥ 0, to a few units in the last place. x counts as at most 200."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        # Split −x into n log 2 + r. Adding this constant leaves n + 1023 in the lowest bits.
        x, rounder = _smaller(builder, arguments[0], _reals(200.0)), _reals(2.0**52 + 1023)
        biased = _llvm(builder, "fmuladd", x, _reals(-1 / LOG_2), rounder)
        n, r = builder.fsub(biased, rounder), builder.fsub(_reals(0.0), x)
        for part_of_log_2 in (0.6931471803691238, 1.9082149292705877e-10):
            r = _llvm(builder, "fmuladd", n, _reals(-part_of_log_2), r)
        power = builder.bitcast(builder.shl(builder.bitcast(biased, _WORDS), _words(52)), _DOUBLES)
        # |r| < 0.35 makes thirteen terms of the series of e^r − 1 enough.
        series = _polynomial(builder, r, [1 / math.factorial(k + 1) for k in range(13)])
        excess = builder.fmul(builder.fmul(power, r), series)
        rest = builder.fsub(builder.fsub(_reals(1.0), power), excess)
        return context.make_tuple(
            builder, signature.return_type, [builder.fadd(power, excess), rest]
        )

    return types.UniTuple(_vector, 2)(_vector), emit
