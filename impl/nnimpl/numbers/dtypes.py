"""The element types of tensors, and the numpy dtype that stores each."""

from functools import cached_property
from typing import Any

import numpy as np

DTYPES: dict[str, "DType"] = {}
_SPELLINGS: dict[object, "DType"] = {}


class DType:
    """An element type. There is one object for each name, so compare them with `is`."""

    def __init__(self, name: str, itemsize: int) -> None:
        self.name = name
        self.itemsize = itemsize
        self.is_floating_point = "float" in name
        self.is_complex = "complex" in name

    @cached_property
    def numpy(self) -> np.dtype[Any]:
        if hasattr(np, self.name):
            return np.dtype(self.name)
        import ml_dtypes  # it takes half a second to load, and most programs never need it

        found: np.dtype[Any] = np.dtype(getattr(ml_dtypes, self.name))
        return found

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
    return _SPELLINGS.setdefault(spelling, DTYPES[name])


def _register(name: str, itemsize: int) -> DType:
    dtype = DTYPES[name] = DType(name, itemsize)
    _SPELLINGS[dtype] = _SPELLINGS[name] = dtype
    return dtype


float64 = _register("float64", 8)
float32 = _register("float32", 4)
float16 = _register("float16", 2)
bfloat16 = _register("bfloat16", 2)
float8_e4m3fn = _register("float8_e4m3fn", 1)
float8_e5m2 = _register("float8_e5m2", 1)
float8_e4m3fnuz = _register("float8_e4m3fnuz", 1)
float8_e5m2fnuz = _register("float8_e5m2fnuz", 1)
float8_e8m0fnu = _register("float8_e8m0fnu", 1)
float6_e2m3fn = _register("float6_e2m3fn", 1)
float6_e3m2fn = _register("float6_e3m2fn", 1)
float4_e2m1fn = _register("float4_e2m1fn", 1)
complex64 = _register("complex64", 8)
complex128 = _register("complex128", 16)
int8 = _register("int8", 1)
int16 = _register("int16", 2)
int32 = _register("int32", 4)
int64 = _register("int64", 8)
uint8 = _register("uint8", 1)
uint16 = _register("uint16", 2)
uint32 = _register("uint32", 4)
uint64 = _register("uint64", 8)
bool_ = _register("bool", 1)
