"""Pieces of LLVM code that the vector instructions in `dpp` and `mondrian` are built from."""

from typing import Any

from llvmlite import ir


def vector_address(
    context: Any, builder: ir.IRBuilder, kind: Any, array: Any, first: Any, lanes: int
) -> Any:
    """Return a pointer to `array[first : first + lanes]`, for an array of Numba's type `kind`."""
    data = context.make_array(kind)(context, builder, array).data
    vector = ir.VectorType(context.get_data_type(kind.dtype), lanes)
    return builder.bitcast(builder.gep(data, [first]), vector.as_pointer())


def repeated(builder: ir.IRBuilder, value: Any, lanes: int) -> Any:
    """Return a vector with `value` in every lane."""
    empty = ir.Constant(ir.VectorType(value.type, lanes), ir.Undefined)
    first = ir.Constant(ir.VectorType(ir.IntType(32), lanes), None)
    return builder.shuffle_vector(
        builder.insert_element(empty, value, ir.IntType(32)(0)), empty, first
    )
