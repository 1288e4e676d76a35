"""SIMD intrinsics for compiled code.

Auto-vectorization uses a scalar loop for narrow rows, and its summation order depends on the surrounding code.
Explicit vectors make narrow rows fast, and make a class's score independent of how classes are divided among
threads. LLVM lowers these 64-byte vectors to the instructions that the processor has.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

VECTOR_BYTES = 64
Pointer = Any  # The result of `get_pointer`, which exists only in compiled code.
_INT32 = ir.IntType(32)
_intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = intrinsic


class _VectorType(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any, count: int = 0) -> None:
        self.dtype = dtype
        self.count = count or VECTOR_BYTES * 8 // dtype.bitwidth
        element_type = ir.FloatType() if dtype.bitwidth == 32 else ir.DoubleType()
        self.llvm_type = ir.VectorType(element_type, self.count)
        self.intrinsic_suffix = f"v{self.count}f{dtype.bitwidth}"
        super().__init__(f"Lanes({self.count} x {dtype})")


register_model(_VectorType)(
    lambda manager, vector_type: models.PrimitiveModel(manager, vector_type, vector_type.llvm_type)
)


def _call_intrinsic(builder: Any, name: str, return_type: Any, *arguments: Any, **options: Any) -> Any:
    signature = ir.FunctionType(return_type, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, signature, name)
    return builder.call(function, arguments, **options)


def _broadcast_value(builder: Any, value: Any, lane_count: int) -> Any:
    vector = builder.insert_element(ir.VectorType(value.type, lane_count)(None), value, _INT32(0))
    return builder.shuffle_vector(vector, vector, ir.VectorType(_INT32, lane_count)(None))


def _get_vector_pointer(builder: Any, vector_type: _VectorType, pointer: Any, offset: Any) -> Any:
    return builder.bitcast(builder.gep(pointer, [offset]), vector_type.llvm_type.as_pointer())


@_intrinsic
def get_pointer(_: Any, array: Any, offset: Any) -> Any:
    """Return a pointer to item `offset` of `array`. Indexing it does no bounds check or reference counting."""

    def generate_code(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.gep(context.make_array(array)(context, builder, arguments[0]).data, [arguments[1]])

    return types.CPointer(array.dtype)(array, types.intp), generate_code


@_intrinsic
def get_column_stride(_: Any, array: Any) -> Any:
    """Return the stride of the last axis of `array`, in items."""

    def generate_code(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        if array.layout == "C":
            return context.get_constant(types.intp, 1)
        array_struct = context.make_array(array)(context, builder, arguments[0])
        item_size = context.get_constant(types.intp, array.dtype.bitwidth // 8)
        return builder.udiv(builder.extract_value(array_struct.strides, array.ndim - 1), item_size)

    return types.intp(array), generate_code


@_intrinsic
def prefetch_address(_: Any, pointer: Any, offset: Any) -> Any:
    """Prefetch `pointer[offset]` into the CPU cache."""

    def generate_code(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        byte_pointer = builder.bitcast(builder.gep(arguments[0], [arguments[1]]), cgutils.voidptr_t)
        _call_intrinsic(builder, "llvm.prefetch.p0", ir.VoidType(), byte_pointer, _INT32(0), _INT32(3), _INT32(1))
        return context.get_dummy_value()

    return types.void(pointer, types.intp), generate_code


@_intrinsic
def as_int64_bits(_: Any, number: Any) -> Any:
    """Reinterpret the float64 `number` as an int64."""
    return types.int64(types.float64), lambda _, builder, __, arguments: builder.bitcast(arguments[0], ir.IntType(64))


@_intrinsic
def get_lane_count(_: Any, pointer: Any) -> Any:
    """Return the number of items of `pointer`'s type in a vector, which is also one cache line."""
    return types.intp(pointer), lambda context, *_: context.get_constant(types.intp, _VectorType(pointer.dtype).count)


@_intrinsic
def broadcast_scalar(_: Any, value: Any, dtype_pointer: Any) -> Any:
    """Return a vector of `dtype_pointer`'s item type, with `value` in every lane."""
    vector_type = _VectorType(dtype_pointer.dtype)

    def generate_code(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        return _broadcast_value(builder, arguments[0], vector_type.count)

    return vector_type(dtype_pointer.dtype, dtype_pointer), generate_code


@_intrinsic
def load_vector(_: Any, pointer: Any, offset: Any) -> Any:
    """Load the vector that starts at `pointer[offset]`."""
    vector_type = _VectorType(pointer.dtype)

    def generate_code(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        return builder.load(_get_vector_pointer(builder, vector_type, *arguments), align=1)

    return vector_type(pointer, types.intp), generate_code


@_intrinsic
def load_widened(_: Any, dtype_pointer: Any, pointer: Any, offset: Any) -> Any:
    """Load like `load_vector`, and widen the lanes to `dtype_pointer`'s item type."""
    vector_type = _VectorType(dtype_pointer.dtype)
    source_type = _VectorType(pointer.dtype, vector_type.count)

    def generate_code(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        vector = builder.load(_get_vector_pointer(builder, source_type, *arguments[1:]), align=1)
        return builder.fpext(vector, vector_type.llvm_type)

    return vector_type(dtype_pointer, pointer, types.intp), generate_code


@_intrinsic
def load_masked(_: Any, dtype_pointer: Any, pointer: Any, offset: Any, count: Any) -> Any:
    """Load like `load_widened`, but read only `count` items and set the other lanes to 0."""
    vector_type = _VectorType(dtype_pointer.dtype)
    source_type = _VectorType(pointer.dtype, vector_type.count)

    def generate_code(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        lane_indices = ir.VectorType(_INT32, vector_type.count)(list(range(vector_type.count)))
        lane_limit = _broadcast_value(builder, builder.trunc(arguments[3], _INT32), vector_type.count)
        mask = builder.icmp_signed("<", lane_indices, lane_limit)
        vector_pointer = _get_vector_pointer(builder, source_type, *arguments[1:3])
        intrinsic_name = f"llvm.masked.load.{source_type.intrinsic_suffix}.p0"
        vector = _call_intrinsic(
            builder, intrinsic_name, source_type.llvm_type, vector_pointer, _INT32(1), mask, source_type.llvm_type(None)
        )
        return builder.fpext(vector, vector_type.llvm_type)

    return vector_type(dtype_pointer, pointer, types.intp, types.intp), generate_code


@_intrinsic
def store_vector(_: Any, pointer: Any, offset: Any, vector: Any) -> Any:
    """Store `vector` starting at `pointer[offset]`."""

    def generate_code(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        builder.store(arguments[2], _get_vector_pointer(builder, vector, *arguments[:2]), align=1)
        return context.get_dummy_value()

    return types.void(pointer, types.intp, _VectorType(pointer.dtype)), generate_code


@_intrinsic
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    """Return the elementwise `a * b + c`."""

    def generate_code(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        return _call_intrinsic(builder, f"llvm.fmuladd.{a.intrinsic_suffix}", a.llvm_type, *arguments)

    return a(a, a, a), generate_code


@_intrinsic
def multiply_vectors(_: Any, a: Any, b: Any) -> Any:
    """Return the elementwise `a * b`."""
    return a(a, a), lambda _, builder, __, arguments: builder.fmul(*arguments)


@_intrinsic
def add_vectors(_: Any, a: Any, b: Any) -> Any:
    """Return the elementwise `a + b`."""
    return a(a, a), lambda _, builder, __, arguments: builder.fadd(*arguments)


@_intrinsic
def select_maximum(_: Any, a: Any, b: Any) -> Any:
    """Return the elementwise maximum of `a` and `b`."""

    def generate_code(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *arguments), *arguments)

    return a(a, a), generate_code


@_intrinsic
def subtract_vectors(_: Any, a: Any, b: Any) -> Any:
    """Return the elementwise `a - b`."""
    return a(a, a), lambda _, builder, __, arguments: builder.fsub(*arguments)


@_intrinsic
def select_where_nonzero(_: Any, condition: Any, vector: Any) -> Any:
    """Return `vector`, with 0 in each lane where `condition` is 0."""

    def generate_code(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        zeros = vector.llvm_type(None)
        return builder.select(builder.fcmp_ordered("==", arguments[0], zeros), zeros, arguments[1])

    return vector(vector, vector), generate_code


@_intrinsic
def has_magnitude_above_one(_: Any, vector: Any) -> Any:
    """Return whether any lane of `vector` is NaN or has an absolute value above 1."""

    def generate_code(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        ones = _broadcast_value(builder, vector.llvm_type.element(1), vector.count)
        magnitudes = _call_intrinsic(builder, f"llvm.fabs.{vector.intrinsic_suffix}", vector.llvm_type, arguments[0])
        exceeds_one = builder.fcmp_unordered(">", magnitudes, ones)
        mask_type = ir.IntType(vector.count)
        return builder.icmp_unsigned("!=", builder.bitcast(exceeds_one, mask_type), mask_type(0))

    return types.boolean(vector), generate_code


@_intrinsic
def sum_lanes(_: Any, vector: Any) -> Any:
    """Return the sum of the lanes of `vector`."""

    def generate_code(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        element_type = vector.llvm_type.element
        intrinsic_name = f"llvm.vector.reduce.fadd.{vector.intrinsic_suffix}"
        return _call_intrinsic(
            builder, intrinsic_name, element_type, element_type(-0.0), arguments[0], fastmath=("reassoc",)
        )

    return vector.dtype(vector), generate_code
