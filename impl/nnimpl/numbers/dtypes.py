"""The element types of tensors, and the numpy dtype that stores each."""

from typing import Any

import ml_dtypes
import numpy as np

DTYPES: dict[str, "DType"] = {}
_SPELLINGS: dict[object, "DType"] = {}


class DType:
    """An element type. There is one object for each name, so compare them with `is`."""

    __slots__ = ("is_complex", "is_floating_point", "itemsize", "name", "numpy")

    def __init__(self, scalar: Any) -> None:
        self.numpy: np.dtype[Any] = np.dtype(scalar)
        self.name: str = self.numpy.name
        self.itemsize: int = self.numpy.itemsize
        self.is_floating_point: bool = "float" in self.name
        self.is_complex: bool = "complex" in self.name

    def __repr__(self) -> str:
        return f"nnimpl.{self.name}"

    def __reduce__(self) -> tuple[object, ...]:
        return as_dtype, (self.name,)


def as_dtype(spelling: object) -> DType:
    """The DType for a DType, its name, or a numpy dtype (in either byte order) or scalar type."""
    try:
        return _SPELLINGS[spelling]
    except (KeyError, TypeError):
        pass
    if isinstance(spelling, np.dtype):
        name = spelling.name
    elif isinstance(spelling, type) and issubclass(spelling, np.generic):
        name = np.dtype(spelling).name
    else:
        name = ""
    if name not in DTYPES:
        raise TypeError(f"{spelling!r} is not a dtype; the dtypes are {', '.join(DTYPES)}")
    return DTYPES[name]


def _register(scalar: Any) -> DType:
    dtype = DType(scalar)
    DTYPES[dtype.name] = dtype
    _SPELLINGS.update(dict.fromkeys((dtype, dtype.name, dtype.numpy, scalar), dtype))
    return dtype


float64 = _register(np.float64)
float32 = _register(np.float32)
float16 = _register(np.float16)
bfloat16 = _register(ml_dtypes.bfloat16)
float8_e4m3fn = _register(ml_dtypes.float8_e4m3fn)
float8_e5m2 = _register(ml_dtypes.float8_e5m2)
float8_e4m3fnuz = _register(ml_dtypes.float8_e4m3fnuz)
float8_e5m2fnuz = _register(ml_dtypes.float8_e5m2fnuz)
float8_e8m0fnu = _register(ml_dtypes.float8_e8m0fnu)
float6_e2m3fn = _register(ml_dtypes.float6_e2m3fn)
float6_e3m2fn = _register(ml_dtypes.float6_e3m2fn)
float4_e2m1fn = _register(ml_dtypes.float4_e2m1fn)
complex64 = _register(np.complex64)
complex128 = _register(np.complex128)
int8 = _register(np.int8)
int16 = _register(np.int16)
int32 = _register(np.int32)
int64 = _register(np.int64)
uint8 = _register(np.uint8)
uint16 = _register(np.uint16)
uint32 = _register(np.uint32)
uint64 = _register(np.uint64)
bool_ = _register(np.bool_)
