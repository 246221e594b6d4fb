"""The Python that programs are written in, for a framework with PyTorch's names.

It is source text because it is both run and printed: a finding's script holds just the definitions
that it uses. `fw` stands for the framework's package. An adapter may redefine any name.
"""

DEFINITIONS = '''
import copy
import json
import os
import pickle
import re
import tempfile
import warnings
from functools import partial
from types import MappingProxyType

import numpy as np
import fw

nn = fw.nn
log = []


def from_bits(words, dtype, shape=None):
    """A tensor with exactly these bit patterns; no cast is involved."""
    size = dtype.itemsize // (2 if dtype.is_complex else 1)
    if not len(words):
        return fw.zeros(shape or (0,), dtype=dtype)
    flat = fw.from_numpy(np.asarray(words, f"u{size}").view(np.uint8)).view(dtype)
    return flat if shape is None else flat.reshape(shape).clone()


def word_array(t):
    """A tensor's bit patterns in row-major order, two for each complex element."""
    size = t.dtype.itemsize // (2 if t.dtype.is_complex else 1)
    if not t.numel():
        return np.zeros(0, f"u{size}")
    return t.detach().cpu().contiguous().view(-1).view(fw.uint8).numpy().view(f"u{size}")


def bits(t):
    return None if t is None else word_array(t).tolist()


def grad_bits(t):
    """The gradient's bits, if it has its tensor's dtype, shape and device."""
    if t.grad is None:
        return None
    alike = (t.grad.dtype, t.grad.shape, t.grad.device) == (t.dtype, t.shape, t.device)
    return bits(t.grad) if alike else "unlike its tensor"


def number(t):
    return None if t is None else int(t.item())


def same(a, b):
    """Equality for plain values, identity for objects."""
    if isinstance(b, (list, tuple)):
        return isinstance(a, (list, tuple)) and len(a) == len(b) and all(map(same, a, b))
    return type(a) is type(b) and a == b if isinstance(b, (int, str)) else a is b


def mentions(error, *names):
    return all(re.search(rf"\\b{re.escape(name)}\\b", str(error)) for name in names)


def incompatible(result):
    if not hasattr(result, "missing_keys"):
        return result
    return sorted(result.missing_keys), sorted(result.unexpected_keys)


def metadata(checkpoint):
    found = getattr(checkpoint, "_metadata", None)
    return None if found is None else {path: dict(entry) for path, entry in found.items()}


def swap(checkpoint, key, other):
    checkpoint[key], checkpoint[other] = checkpoint[other], checkpoint[key]


def write(t, source):
    with fw.no_grad():
        return t.copy_(source)


def having(module, **attributes):
    for name, value in attributes.items():
        setattr(module, name, value)
    return module


class ForwardError(Exception):
    pass


class HookError(Exception):
    pass


class Node(nn.Module):
    def forward(self, x, gain=2, fail=False):
        log.append(("forward", self, number(x), gain))
        if fail:
            raise ForwardError
        for child in list(self._modules.values()):
            if isinstance(child, Node):
                x = child(x)
        return x * gain

    def extra_repr(self):
        return getattr(self, "_note", "")


class Stateful(Node):
    def get_extra_state(self):
        return self._extra

    def set_extra_state(self, state):
        self._extra = state


class Migrating(Node):
    _version = 2

    def _load_from_state_dict(self, state, prefix, local_metadata, *rest):
        if local_metadata.get("version", 0) < 2 and prefix + "b" in state:
            state[prefix + "a"] = state.pop(prefix + "b")
        super()._load_from_state_dict(state, prefix, local_metadata, *rest)


def migrate(module, state, prefix, *rest):
    if prefix + "b" in state:
        state[prefix + "a"] = state.pop(prefix + "b")
    Node._load_from_state_dict(module, state, prefix, *rest)


def patched(module):
    module._load_from_state_dict = partial(migrate, module)
    return module


class Overriding(Node):
    def train(self, mode=True):
        log.append(("train", self, mode))
        return super().train(mode)

    def state_dict(self, *args, **kwargs):
        log.append(("state_dict", self))
        return super().state_dict(*args, **kwargs)

    def __repr__(self):
        return f"<{super().__repr__()}>"


def load_own(module, checkpoint, prefix):
    missing, unexpected, errors = [], [], []
    module._load_from_state_dict(dict(checkpoint), prefix, {}, True, missing, unexpected, errors)
    return sorted(missing), sorted(unexpected), bool(errors)


def survives(name, value):
    """Either the name is refused, or it reads back and the module loads its own state."""
    module = nn.Module()
    try:
        setattr(module, name, value)
    except (AttributeError, KeyError, RuntimeError, TypeError, ValueError):
        return True
    module.load_state_dict(module.state_dict())
    module.load_state_dict(module.state_dict(keep_vars=True))
    return getattr(module, name) is value


def call(module, backward=False, device="cpu", **keywords):
    x = fw.ones(1).to(device)
    y = module(x.requires_grad_() if backward else x, **keywords)
    if backward:
        y.sum().backward()
    return number(y), number(x.grad) if backward else None


def call_strictly(module, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        return call(module, **options)


def call_linear(layer, inputs):
    x = fw.ones((1, inputs), dtype=layer.weight.dtype).to(layer.weight.device)
    return list(layer(x).shape)


def act(action, module):
    """An action is a verb, or the name of a handle to remove."""
    if action == "raise":
        raise HookError
    if action == "add":
        module.register_forward_hook(partial(forward_hook, "added", "log"))
    if action[-1].isdigit() and action in globals():
        globals()[action].remove()
    return action in ("replace", "repack")


def forward_pre_hook(name, action, module, args):
    log.append((name, module, number(args[0])))
    if action == "repack":
        return (args[0] + 10,)
    return args[0] + 10 if act(action, module) else None


def forward_pre_hook_kwargs(name, action, module, args, kwargs):
    log.append((name, module, number(args[0]), kwargs.get("gain")))
    if action == "garble":
        return args, kwargs, None
    return ((args[0] + 10,), {**kwargs, "gain": 4}) if act(action, module) else None


def forward_hook(name, action, module, args, output):
    log.append((name, module, number(args[0]), number(output)))
    return output * 3 if act(action, module) and output is not None else None


def forward_hook_kwargs(name, action, module, args, kwargs, output):
    log.append((name, module, number(args[0]), kwargs.get("gain"), number(output)))
    return output * 3 if act(action, module) and output is not None else None


def full_backward_pre_hook(name, action, module, of_output):
    log.append((name, module, number(of_output[0])))
    return (of_output[0] * 5,) if action == "replace" else None


def backward_hook(name, action, module, of_input, of_output):
    log.append((name, module, number(of_input[0]), number(of_output[0])))
    return (of_input[0] * 7,) if action == "replace" else None


def load_state_dict_pre_hook(
    name, action, module, state, prefix, local_metadata, strict, missing, unexpected, errors
):
    assign = bool(local_metadata.get("assign_to_params_buffers"))
    keys = sorted(key for key in state if key.startswith(prefix))
    log.append((name, module, prefix, local_metadata.get("version"), assign, keys))
    if action == "raise":
        raise HookError
    if action == "rename" and prefix + "b" in state:
        state[prefix + "a"] = state.pop(prefix + "b")
    if action == "missing":
        missing.append(prefix + "lost")
    if action == "unexpected":
        unexpected.append(prefix + "stray")
    if action == "error":
        errors.append("an error")
    if action == "scrawl":
        for record in (local_metadata, *getattr(state, "_metadata", {}).values()):
            record["scrawled"] = True
    if action == "renew" and isinstance(state.get(prefix + "a"), fw.Tensor):
        module.a = nn.Parameter(fw.zeros(state[prefix + "a"].shape))
    if action.startswith("prune"):
        globals()[action.split()[1]].b = None
    if action == "loop":
        module.loop = module


def load_state_dict_post_hook(name, action, module, keys):
    log.append((name, module, *incompatible(keys)))
    if action == "raise":
        raise HookError
    if action == "replace":
        keys.missing_keys.clear()
        keys.unexpected_keys.clear()


def through_file(checkpoint):
    path = os.path.join(tempfile.gettempdir(), f"{os.urandom(8).hex()}.safetensors")
    fw.save(checkpoint, path)
    try:
        return fw.load(path)
    finally:
        os.remove(path)


def saved_bytes(checkpoint):
    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, "state.safetensors")
        fw.save(checkpoint, path)
        with open(path, "rb") as file:
            return file.read()


def init_spec(spec, reinit_materialized=False, overrides=()):
    spec.reinit_materialized = reinit_materialized
    spec.overrides = list(overrides)
    return spec


def cast_words(words, width, source, target, **options):
    """For formats and modes that `Tensor.to` does not have."""
    size = next(size for size in (1, 2, 4, 8) if width <= 8 * size)
    result = fw.cast(np.asarray(words, f"u{size}"), target, source=source, **options)
    return result.view(f"u{result.itemsize}")


def laid_out(words, dtype, rows, layout):
    """A matrix of `dtype` over an array of unsigned words."""
    if layout == "swapped":
        return words.byteswap().view(dtype.newbyteorder()).reshape(rows, -1)
    matrix = words.view(dtype, np.memmap if layout == "subclass" else np.ndarray).reshape(rows, -1)
    return matrix.repeat(2, axis=1)[:, ::2] if layout == "strided" else matrix


def unsigned(dtype):
    return np.dtype(f"u{dtype.itemsize // (2 if dtype.kind == 'c' else 1)}")


def cast_matrix(words, source, target, rows, layout, named, out=None):
    source, target = np.dtype(source), np.dtype(target)
    flat = np.tile(np.array(words, unsigned(source)), rows)
    given, into = laid_out(flat, source, rows, layout), None
    if out == "overlapping":
        both = np.append(flat, flat).view(source)
        given = both[: given.size].reshape(rows, -1)
        into = both[1 : given.size + 1].view(target).reshape(rows, -1)
    elif out:
        into = laid_out(np.ones(given.size, target).view(unsigned(target)), target, rows, out)
    before = given.tobytes()
    result = fw.cast(given, target, out=into, source=source.name if named else None)
    kind = unsigned(target).newbyteorder("=" if result.dtype.isnative else "S")
    found = sorted(set(map(bytes, np.ascontiguousarray(result).view(np.uint8))))
    found = [list(map(hex, np.frombuffer(row, kind).tolist())) for row in found]
    return found, result is into, None if out == "overlapping" else given.tobytes() == before


def encode(encoding, words, width):
    size = next(size for size in (1, 2, 4, 8) if width <= 8 * size)
    return encoding.encode(np.array([words if len(words) == 2 else words[0]], f"u{size}"))[0]


def tensors_read(tensors, complex=False):
    rows = (-1, 2) if complex else (-1,)
    return [(list(shape), words.reshape(rows).tolist()) for shape, words in tensors]
'''

# One expression for each fact that the harness compares. `{0}` is the object.
VIEWS = {
    "is_module": "isinstance({0}, nn.Module)",
    "parameters": "{0}._parameters",
    "buffers": "{0}._buffers",
    "modules": "{0}._modules",
    "training": "{0}.training",
    "extra": "vars({0}).get('_extra', 0)",
    "is_tensor": "isinstance({0}, fw.Tensor)",
    "parameter": "isinstance({0}, nn.Parameter)",
    "placeholder": "isinstance({0}, nn.parameter.UninitializedParameter)",
    "fake": "{0}.is_fake",
    "dtype": "str({0}.dtype).rpartition('.')[2]",
    "shape": "list({0}.shape)",
    "device": "str({0}.device).partition(':')[0]",
    "requires_grad": "{0}.requires_grad",
    "words": "bits({0})",
    "grad": "grad_bits({0})",
    "storage": "{0}.data_ptr()",
    "metadata": "metadata({0})",
}
# The capability without which a fact is not asked for.
VIEW_NEEDS = {
    "parameter": "parameter-class",
    "placeholder": "lazy",
    "fake": "storage-free",
    "requires_grad": "gradients",
    "grad": "gradients",
    "storage": "storage",
    "metadata": "metadata",
}
