"""A numpy stand-in for Lucid 3.16's compiled engine, so that its Python code runs off a Mac.

It is installed as `lucid/_C/engine.py`. It holds values, and has no autograd and no Metal. What it
copies and what it shares follows the comments in Lucid's Python source.
"""

import builtins
import enum
import warnings

import ml_dtypes
import numpy as np

IS_STAND_IN = True
ABI_VERSION = 36
np.seterr(all="ignore")

Device = enum.Enum("Device", "CPU GPU")
Dtype = enum.Enum("Dtype", "Bool I8 I16 I32 I64 F16 F32 F64 C64 C128 BF16")
globals().update(Device.__members__, **Dtype.__members__)
_CODES = ("?", "i1", "i2", "i4", "i8", "f2", "f4", "f8", "c8", "c16", ml_dtypes.bfloat16)
_NUMPY = dict(zip(Dtype, map(np.dtype, _CODES), strict=True))
_DTYPES = {value: key for key, value in _NUMPY.items()}
_random = np.random.default_rng(0)
_grad_enabled = True


class LucidError(RuntimeError):
    pass


class NotImplementedError(LucidError, builtins.NotImplementedError):
    pass


class _Missing(type):
    """Lucid names every operation on import. Calling one that is missing ends the process, so that
    the verdict is `error`, and never a finding about Lucid."""

    def __call__(cls, *args, **kwargs):
        raise SystemExit(f"the stand-in engine has no {cls.__name__}")

    def __getattr__(cls, name):
        return __getattr__(name)


def __getattr__(name):
    if name.startswith("__"):
        raise AttributeError(name)
    return _Missing(name, (LucidError,), {})


class TensorImpl:
    device, grad_fn = Device.CPU, None
    is_leaf, is_phantom, is_metal_shared, retains_grad = True, False, False, False

    def __init__(self, data, device=Device.CPU, requires_grad=False):
        if device is not Device.CPU:
            raise SystemExit("the stand-in engine has no Metal")
        self.array, self.requires_grad, self.grad = np.array(data, order="C"), requires_grad, None

    def __getattr__(self, name):
        if name.startswith("_"):
            raise AttributeError(name)
        raise SystemExit(f"the stand-in engine has no TensorImpl.{name}")

    @staticmethod
    def from_bytes(data, shape, dtype, device=Device.CPU, requires_grad=False):
        return TensorImpl(np.frombuffer(data, _NUMPY[dtype]).reshape(shape), device, requires_grad)

    shape = property(lambda self: list(self.array.shape))
    dtype = property(lambda self: _DTYPES[self.array.dtype])

    def to_bytes(self):
        return self.array.tobytes()

    def numel(self):
        return self.array.size

    def item(self):
        return self.array.item()

    def tolist(self):
        return self.array.tolist()

    def data_ptr(self):
        return self.array.ctypes.data

    def is_contiguous(self):
        return self.array.flags.c_contiguous

    def storage_offset_bytes(self):
        return 0

    def is_aliased(self):
        return False

    def data_alias(self):
        return _view(self.array)

    def clone_with_grad(self, requires_grad):
        """Lucid's comments say both that this shares and that it copies. A copy blames it less."""
        return TensorImpl(self.array, requires_grad=requires_grad)

    def copy_from(self, other, name=""):
        self.array[...] = other.array

    assign_from = copy_from

    def _set_requires_grad(self, requires_grad):
        self.requires_grad = requires_grad

    def set_grad(self, grad):
        self.grad = grad

    def zero_grad(self):
        self.grad = None

    def grad_to_tensor(self):
        return self.grad

    def grad_as_impl(self):
        return None


class AutocastGuard:
    def __init__(self, dtype, device, enabled):
        assert not enabled


class Generator:
    counter = None


class compile(metaclass=_Missing):
    current_tracer = staticmethod(lambda: None)


def _view(array):
    alias = TensorImpl(0)
    alias.array = array
    return alias


def _rounded_to_odd(values):
    """As float32, in such a way that a second rounding, to bfloat16, gives what one would."""
    near = values.astype(np.float32)
    exact, rounded = values.astype(object), near.astype(object)  # Python compares these exactly
    is_inexact = (exact != rounded) & ~np.isnan(near)
    bits = near.view(np.uint32) - (abs(rounded) > abs(exact))
    return (bits | is_inexact).view(np.float32)


def astype(a, dtype):
    values, target = a.array.ravel(), _NUMPY[dtype]
    if values.dtype.kind == "c" and target.kind not in "cb":
        warnings.warn("the imaginary parts are lost", stacklevel=2)
        values = values.real
    if dtype is Dtype.BF16 and values.dtype != target:
        values = _rounded_to_odd(values)
    return TensorImpl(values.astype(target).reshape(a.shape))


def full(shape, value, dtype=Dtype.F32, device=Device.CPU, requires_grad=False):
    return TensorImpl(np.full(shape, value, _NUMPY[dtype]), device, requires_grad)


def zeros(shape, *rest):
    return full(shape, 0, *rest)


def ones(shape, *rest):
    return full(shape, 1, *rest)


empty = zeros


def uniform(shape, low, high, dtype=Dtype.F32, device=Device.CPU, generator=None):
    return TensorImpl(_random.uniform(low, high, shape).astype(_NUMPY[dtype]), device)


def contiguous(a):
    return TensorImpl(a.array)


def assign_inplace(a, value, name):
    a.copy_from(value)
    return a


def to_device(a, device):
    return a if device is Device.CPU else TensorImpl(a.array, device)


def reshape(a, shape):
    return _view(a.array.reshape(shape))


def flatten(a, start, end):
    assert start == 0 and end in (-1, max(a.array.ndim - 1, 0))
    return reshape(a, -1)


def view_as_complex(pairs):
    return TensorImpl(pairs.array[..., 0] + 1j * pairs.array[..., 1])


def broadcast_to(a, shape):
    return TensorImpl(np.broadcast_to(a.array, shape))


def T(a):
    return _view(a.array.T)


def add(a, b):
    return TensorImpl(a.array + b.array)


def mul(a, b):
    return TensorImpl(a.array * b.array)


class nn(metaclass=_Missing):
    @staticmethod
    def linear(x, weight, bias=None):
        y = x.array @ weight.array.T
        return TensorImpl((y if bias is None else y + bias.array).astype(x.array.dtype))


def grad_enabled():
    return _grad_enabled


def set_grad_enabled(enabled):
    global _grad_enabled
    _grad_enabled = enabled
