"""Generators of BatchNorm, and of models that are built without storage and then filled."""

from functools import partial

from nncheck.programs.building import Builder
from nncheck.programs.generators.init import initialise
from nncheck.programs.generators.trees import paths_in
from nnspec.machine import operations as ops
from nnspec.machine.heap import Ref
from nnspec.module.normalization import COUNTER
from nnspec.module.tree import TENSOR_HOMES
from nnspec.tensors import META


def _add_batch_norm(b: Builder, storage_free: bool = False) -> None:
    parent, options = b.root(), (b.chance(0.7), b.chance(0.85), "cpu", storage_free)
    b.do(ops.SetAttr(parent, b.name(), b.make("m", lambda into: ops.NewBatchNorm(into, *options))))


def use_batch_norm(b: Builder) -> None:
    if not b.of_kind("BatchNorm"):
        _add_batch_norm(b)
    if not (layers := b.of_kind("BatchNorm")):
        return
    layer = b.pick(*layers)
    module = b.pick(layer, b.root())
    match b.pick("call", "call", "mode", "load", "load"):
        case "call":
            b.do(ops.CallBatchNorm(layer))
        case "mode":
            b.do(b.pick(ops.Eval(module), ops.Train(module), ops.RequiresGrad(module, False)))
            b.do(ops.CallBatchNorm(layer))
        case "load":
            plain = b.make("c", ops.NewCheckpoint) if b.chance(0.6) else None
            source = b.make("m", partial(ops.Copy, module)) if b.chance(0.3) else module
            saved = b.make("c", lambda into: ops.StateDict(source, into, plain))
            b.do(ops.CallBatchNorm(layer))
            _drop_counters(b, module, saved)
            b.do(ops.Load(module, saved, b.flag(), b.flag()))


def _drop_counters(b: Builder, module: str, checkpoint: str) -> None:
    for path in paths_in(b, module, *TENSOR_HOMES):
        if path.endswith(COUNTER) and b.chance(0.7):
            b.do(ops.DropEntry(checkpoint, path))


def build_without_storage(b: Builder) -> None:
    """As large models are: with ties and non-persistent buffers, and perhaps cast first."""
    if not (b.backend.supports(META) or b.backend.supports("storage-free")):
        return
    root = b.root()
    for part in b.dice.sample(("linear", "norm", "tie", "buffer"), b.pick(1, 2)):
        if part == "linear" and b.has_room():
            layer = b.make("m", lambda into: ops.NewLinear(into, 2, 1, b.chance(0.7), "cpu", True))
            b.do(ops.SetAttr(root, b.name(), layer))
        elif part == "norm" and b.has_room():
            _add_batch_norm(b, storage_free=True)
        elif part == "tie":
            weight = b.literal("float32", b.pick(*b.shapes), True, fake=True)
            for owner, name in ((root, "left"), (b.module(), "right")):
                b.do(ops.SetAttr(owner, name, weight))
        else:
            table = b.literal(b.pick(*b.dtypes), b.pick(*b.shapes), False, fake=True)
            b.do(ops.Register(b.module(), "register_buffer", b.name(), table, b.flag()))
    if b.chance(0.2):
        b.do(ops.Shorthand(root, b.pick("half", "double")))
    match b.pick("to_empty", "load", "both", "init"):
        case "init":
            initialise(b)
        case "load":
            _load_values(b, root)
        case way:
            b.do(ops.ToEmpty(root, "cpu", b.pick(None, None, None, False)))
            if way == "both":
                _load_values(b, root)


def _load_values(b: Builder, root: str) -> None:
    plain = b.make("c", ops.NewCheckpoint) if b.chance(0.3) else None
    saved = b.make("c", lambda into: ops.StateDict(root, into, plain, keep_vars=True))
    found, values = b.state.checkpoints.get(b.ref(saved)), dict[object, str]()
    for key, slot in list(found.entries.items())[:8] if found else ():
        if (tensor := b.state.tensors.get(Ref(str(slot)))) and not tensor.placeholder:
            if slot not in values:
                values[slot] = b.literal(tensor.dtype, tensor.shape, False)
            b.do(ops.SetEntry(saved, key, values[slot]))
    _drop_counters(b, root, saved)
    b.do(ops.Load(root, saved, b.flag(), b.pick(None, True)))
