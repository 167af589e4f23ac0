"""Eight numbers in one vector, one for each of eight circuits, for use inside kernels.

Numba vectorises only long loops, and that many circuits at once would not fit in the cache.
LLVM splits a vector where the processor's registers are narrower.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, register_model

LANES = 8

_VECTOR = ir.VectorType(ir.DoubleType(), LANES)


class _Lanes(types.Type):  # type: ignore[misc]
    pass


@register_model(_Lanes)
class _Model(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


_lanes = _Lanes("Lanes")


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    assert signature.args[0].layout == "C" and signature.args[0].dtype == types.float64
    data = context.make_array(signature.args[0])(context, builder, values[0]).data
    index = context.cast(builder, values[1], signature.args[1], types.intp)
    return builder.gep(builder.bitcast(data, _VECTOR.as_pointer()), [index])


@intrinsic  # type: ignore[untyped-decorator]
def load(context: Any, array: Any, index: Any) -> Any:
    """`array.reshape(-1, LANES)[index]`, of contiguous floats."""
    return _lanes(array, index), lambda *call: call[1].load(_address(*call), align=8)


@intrinsic  # type: ignore[untyped-decorator]
def store(context: Any, array: Any, index: Any, value: Any) -> Any:
    def code(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, signature, values), align=8)

    return types.void(array, index, value), code


@intrinsic  # type: ignore[untyped-decorator]
def each(context: Any, number: Any) -> Any:
    """The same number in every lane."""

    def code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = _VECTOR(None)
        for lane in range(LANES):
            vector = builder.insert_element(vector, values[0], ir.IntType(32)(lane))
        return vector

    return _lanes(types.float64), code


@intrinsic  # type: ignore[untyped-decorator]
def plus_product(context: Any, total: Any, a: Any, b: Any) -> Any:
    def code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        fused = ("contract",)
        return builder.fadd(values[0], builder.fmul(*values[1:], flags=fused), flags=fused)

    return _lanes(total, a, b), code
