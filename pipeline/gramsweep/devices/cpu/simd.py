"""Vector instructions that numba's loop vectoriser does not find, as portable LLVM vectors.

A `line` is 512 bits, one cache line. LLVM splits it to fit whatever registers the CPU has.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

intrinsic: Any = extending.intrinsic  # its own type hint does not drop the typing context from calls

LINE_WORDS = 8
LINE_BITS = 64 * LINE_WORDS
SINGLE_LANES = LINE_BITS // 32
DOT_ROWS = 6  # their twelve half-line sums fill AVX2's registers
BLAS_FROM = 200  # the dimension from which BLAS is faster than `dot_lines`, for all its cost to call
PLANES = 16  # bits of each bit-sliced counter

_INT16, _INT32, _INT64 = ir.IntType(16), ir.IntType(32), ir.IntType(64)
_FOUR = ir.VectorType(ir.DoubleType(), 4)


def aligned(*shape: int, dtype: type) -> np.ndarray:
    """Zeroed 64-bit entries that start on a cache line, so that no vector straddles two."""
    size = math.prod(shape)
    entries: np.ndarray = np.zeros(size + LINE_WORDS, dtype)
    skip = -entries.ctypes.data % 64 // 8
    return entries[skip : skip + size].reshape(shape)


def with_lines(U: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """U with rows to spare, and its rows as `dot_lines` takes columns. Where BLAS is faster there are no lines."""
    (n, d), lanes = U.shape, LINE_BITS // (8 * U.itemsize)
    if d >= BLAS_FROM:
        return U, np.empty((0, 0, 0), U.dtype)
    U = np.concatenate([U, np.zeros((-n % lanes + lanes, d), U.dtype)])
    return U, U.reshape(-1, lanes, d).transpose(0, 2, 1).copy()


def _pointer(context: Any, builder: Any, signature: Any, arguments: Any, position: int) -> Any:
    """The address of the flat element `arguments[position + 1]` of the array `arguments[position]`."""
    array = context.make_array(signature.args[position])(context, builder, arguments[position])
    offset = context.cast(builder, arguments[position + 1], signature.args[position + 1], types.int64)
    return builder.gep(array.data, [offset])


def _vector_at(builder: Any, pointer: Any, offset: Any, vector: Any) -> Any:
    return builder.bitcast(builder.gep(pointer, [offset]), vector.as_pointer())


def _spread(builder: Any, value: Any, vector: Any) -> Any:
    first = builder.insert_element(vector(ir.Undefined), value, _INT32(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INT32, vector.count)(None))


def _add_product(builder: Any, total: Any, a: Any, b: Any) -> Any:
    return builder.fadd(total, builder.fmul(a, b, flags=["contract"]), flags=["contract"])


def _call(builder: Any, name: str, returns: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(returns, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


@intrinsic
def signs_of(_: Any, values: Any, offset: Any, doubt: Any) -> Any:
    """For 64 float32 values from `values.flat[offset]`: a bit for each positive sign, and whether any is in doubt."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer, vector = _pointer(context, builder, signature, arguments, 0), ir.VectorType(_INT32, 64)
        bits = builder.load(_vector_at(builder, pointer, _INT64(0), vector), align=4)
        negative = builder.bitcast(builder.icmp_signed("<", bits, vector(None)), _INT64)
        # Without their signs, floats are in the order of their bits.
        least = _call(builder, "llvm.vector.reduce.umin.v64i32", _INT32, builder.and_(bits, vector([2**31 - 1] * 64)))
        unsure = builder.icmp_unsigned("<=", least, builder.bitcast(arguments[2], _INT32))
        return context.make_tuple(builder, signature.return_type, [builder.not_(negative), unsure])

    return types.Tuple([types.uint64, types.boolean])(values, offset, types.float32), generate


@intrinsic
def lowest_bit(_: Any, word: Any) -> Any:
    """The position of the lowest set bit of a word, or 64."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], ir.IntType(1)(0))

    return types.int64(types.uint64), generate


@intrinsic
def bit_count(_: Any, word: Any) -> Any:
    """The number of set bits in a word."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ctpop(arguments[0])

    return types.int64(types.uint64), generate


def _sum_lines(builder: Any, left: Any, steps: tuple[Any, Any], right: Any, count: Any, sums: list[Any]) -> list[Any]:
    """Add left[r·steps[0] + c·steps[1]] times line c of `right` to each vector sums[r], for `count` values of c."""
    vector, slots = sums[0].type, [cgutils.alloca_once_value(builder, total) for total in sums]
    with cgutils.for_range(builder, count) as loop:
        line = builder.load(_vector_at(builder, right, builder.mul(loop.index, _INT64(vector.count)), vector), align=4)
        for r, slot in enumerate(slots):
            at = builder.add(builder.mul(steps[0], _INT64(r)), builder.mul(steps[1], loop.index))
            entry = _spread(builder, builder.load(builder.gep(left, [at])), vector)
            builder.store(_add_product(builder, builder.load(slot), entry, line), slot)
    return [builder.load(slot) for slot in slots]


@intrinsic
def dot_lines(_: Any, out: Any, at: Any, rows: Any, first: Any, columns: Any, start: Any, d: Any, stride: Any) -> Any:
    """Write the products of DOT_ROWS rows with a line's worth of columns, all of d entries.

    The rows begin at `rows.flat[first]`. The columns begin at `columns.flat[start]`, with a line for each
    coordinate. Each row's products go to `out.flat[at]`, `stride` apart.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        target, left, right = (_pointer(context, builder, signature, arguments, i) for i in (0, 2, 4))
        vector = ir.VectorType(context.get_value_type(out.dtype), LINE_BITS // out.dtype.bitwidth)
        d, stride = arguments[6:]
        for r, total in enumerate(_sum_lines(builder, left, (d, _INT64(1)), right, d, [vector(None)] * DOT_ROWS)):
            builder.store(total, _vector_at(builder, target, builder.mul(stride, _INT64(r)), vector), align=4)

    return types.void(out, at, rows, first, columns, start, types.int64, types.int64), generate


@intrinsic
def add_dots(_: Any, out: Any, at: Any, A: Any, first: Any, columns: Any, start: Any, count: Any, steps: Any) -> Any:
    """Add such products, of `count` float64 entries, to DOT_ROWS lines from `out.flat[at]`.

    `steps` go from one row of A to the next, and from one entry to the next, so the rows may be A's columns.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        target, left, right = (_pointer(context, builder, signature, arguments, i) for i in (0, 2, 4))
        vector, (row, entry) = ir.VectorType(ir.DoubleType(), LINE_WORDS), cgutils.unpack_tuple(builder, arguments[7])
        slots = [_vector_at(builder, target, _INT64(LINE_WORDS * r), vector) for r in range(DOT_ROWS)]
        sums = [builder.load(slot, align=8) for slot in slots]
        for slot, total in zip(slots, _sum_lines(builder, left, (row, entry), right, arguments[6], sums), strict=True):
            builder.store(total, slot, align=8)

    return types.void(out, at, A, first, columns, start, types.int64, types.UniTuple(types.int64, 2)), generate


@contextmanager
def _each_four(context: Any, builder: Any, signature: Any, arguments: Any) -> Iterator[tuple[list[Any], Any]]:
    """The loop of `dot_rows` and `take_rows`. Its body is given four entries of each row, and the address of x's."""
    A, x = (context.make_array(signature.args[i])(context, builder, arguments[i]) for i in (0, 2))
    rows, stride = _pointer(context, builder, signature, arguments, 0), builder.extract_value(A.shape, 1)
    with cgutils.for_range_slice(builder, _INT64(0), arguments[3], _INT64(4)) as (j, _):
        starts = [builder.add(j, builder.mul(stride, _INT64(r))) for r in range(4)]
        entries = [builder.load(_vector_at(builder, rows, start, _FOUR), align=8) for start in starts]
        yield entries, _vector_at(builder, x.data, j, _FOUR)


@intrinsic
def dot_rows(_: Any, A: Any, at: Any, x: Any, count: Any) -> Any:
    """The products of four rows of A, from `A.flat[at]`, with the first `count` entries of x: a multiple of four.

    numba's own loop would leave up to fifteen entries to scalar code, which is most of the time at 100 rows.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        sums = [cgutils.alloca_once_value(builder, _FOUR(None)) for _ in range(4)]
        with _each_four(context, builder, signature, arguments) as (entries, slot):
            part = builder.load(slot, align=8)
            for total, entry in zip(sums, entries, strict=True):
                builder.store(_add_product(builder, builder.load(total), entry, part), total)
        lanes = [[builder.extract_element(builder.load(total), _INT32(i)) for i in range(4)] for total in sums]
        totals = [builder.fadd(builder.fadd(a, c), builder.fadd(b, d)) for a, b, c, d in lanes]
        return context.make_tuple(builder, signature.return_type, totals)

    return types.UniTuple(types.float64, 4)(A, at, x, types.int64), generate


@intrinsic
def take_rows(_: Any, A: Any, at: Any, x: Any, count: Any, factors: Any) -> Any:
    """Take the same rows, each times its factor, away from those entries of x."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        spread = [_spread(builder, builder.fneg(f), _FOUR) for f in cgutils.unpack_tuple(builder, arguments[4])]
        with _each_four(context, builder, signature, arguments) as (entries, slot):
            part = builder.load(slot, align=8)
            for factor, entry in zip(spread, entries, strict=True):
                part = _add_product(builder, part, entry, factor)
            builder.store(part, slot, align=8)

    return types.void(A, at, x, types.int64, factors), generate


def line_adder(count: int, subtract: bool) -> Any:
    """An intrinsic that adds `count` lines of a table, bit by bit, to 512 counters, or takes them away.

    The counters are bit-sliced: PLANES lines from `planes.flat[at]`, lowest bit first. The lines
    begin at `table.flat[start + pick]`, for `count` picks from `picks.flat[first]`. A tree of
    carry-save adders (Harley and Seal) takes in each line for about five logical operations.
    """
    depth = count.bit_length() - 1

    def add_part(builder: Any, counters: Any, lines: Any, chosen: Any, vector: Any) -> None:
        slots = [_vector_at(builder, counters, _INT64(LINE_WORDS * p), vector) for p in range(PLANES)]
        flip = builder.not_ if subtract else lambda plane: plane  # a − b = ~(~a + b)
        low = [flip(builder.load(slot, align=8)) for slot in slots[:depth]]
        positions = iter(range(count))

        def carry_into(level: int) -> Any:
            if level == 0:
                pick = builder.load(builder.gep(chosen, [_INT64(next(positions))]))
                return builder.load(_vector_at(builder, lines, builder.zext(pick, _INT64), vector), align=8)
            a, b = carry_into(level - 1), carry_into(level - 1)
            held = low[level - 1]
            half = builder.xor(a, b)
            low[level - 1] = builder.xor(half, held)
            return builder.or_(builder.and_(a, b), builder.and_(half, held))

        carry = carry_into(depth)
        for slot, plane in zip(slots, low, strict=False):
            builder.store(flip(plane), slot, align=8)
        for slot in slots[depth:]:
            plane = builder.load(slot, align=8)
            builder.store(builder.xor(plane, carry), slot, align=8)
            carry = builder.and_(flip(plane), carry)

    @intrinsic
    def add_lines(_: Any, planes: Any, at: Any, table: Any, start: Any, picks: Any, first: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            counters, lines, chosen = (_pointer(context, builder, signature, arguments, i) for i in (0, 2, 4))
            # One register's worth at a time: a whole line's tree would not fit in narrower registers.
            features = context.codegen().magic_tuple()[2]
            words = 8 if "+avx512f" in features else 4 if "+avx2" in features else 2
            with cgutils.for_range_slice(builder, _INT64(0), _INT64(LINE_WORDS), _INT64(words)) as (word, _):
                part = [builder.gep(pointer, [word]) for pointer in (counters, lines)]
                add_part(builder, part[0], part[1], chosen, ir.VectorType(_INT64, words))

        return types.void(planes, at, table, start, picks, first), generate

    return add_lines


@intrinsic
def add_counters(_: Any, totals: Any, offset: Any, planes: Any, at: Any) -> Any:
    """Add the 64 signed counters of the word `planes.flat[at]` to int32s from `totals.flat[offset]`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        target, words = (_pointer(context, builder, signature, arguments, i) for i in (0, 2))
        narrow, wide = ir.VectorType(_INT16, 64), ir.VectorType(_INT32, 64)
        value = narrow(None)
        for p in reversed(range(PLANES)):
            word = builder.load(builder.gep(words, [_INT64(LINE_WORDS * p)]))
            minus_bit = builder.sext(builder.bitcast(word, ir.VectorType(ir.IntType(1), 64)), narrow)
            value = builder.sub(builder.add(value, value), minus_bit)
        slot = _vector_at(builder, target, _INT64(0), wide)
        builder.store(builder.add(builder.load(slot, align=4), builder.sext(value, wide)), slot, align=4)

    return types.void(totals, offset, planes, at), generate
