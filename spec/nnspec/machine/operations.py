"""The operations that a program is made of.

Objects are named by handles such as `m0`. An optional argument that is `None` is not passed, so the
backend's own default is under test. `into` names the handle that receives the result.
"""

from dataclasses import dataclass
from typing import Annotated, Literal, dataclass_transform

from nnspec.fixtures import Action, ContainerKind, HookKind, NodeKind

Handle = Annotated[str, "handle"]
Operand = Handle | int | None  # an object, a plain Python value, or None
Bits = Annotated[int, "word"]  # a scalar's bit pattern
Dtype = Annotated[str, "dtype"]
Shape = tuple[int, ...]


@dataclass_transform(frozen_default=True)
class _Record:
    def __init_subclass__(cls) -> None:
        dataclass(frozen=True)(cls)


class Op(_Record):
    """An operation is a frozen dataclass."""


# Making objects


class NewModule(Op):
    """A module of one of the classes in `nnspec.fixtures`."""

    into: Handle
    kind: Literal[NodeKind, ContainerKind] = "Node"
    extra: int = 0
    extra_repr: str = ""


class NewLinear(Op):
    into: Handle
    inputs: int | None  # None makes a LazyLinear
    outputs: int = 1
    bias: bool = True
    device: str = "cpu"
    storage_free: bool = False  # built under `nn.storage_free()`


class NewBatchNorm(Op):
    into: Handle
    affine: bool = True
    track_running_stats: bool = True
    device: str = "cpu"
    storage_free: bool = False


class NewTensor(Op):
    """Row-major words, two for each complex element. Without words, a storage-free tensor."""

    into: Handle
    dtype: Dtype
    shape: Shape
    words: tuple[Bits, ...] | None
    parameter: bool = False
    requires_grad: bool = False
    device: str = "cpu"


class NewCheckpoint(Op):
    """An empty plain dict."""

    into: Handle


# Names


class SetAttr(Op):
    module: Handle
    name: str
    value: Operand


class GetAttr(Op):
    module: Handle
    name: str
    into: Handle | None = None


class DelAttr(Op):
    module: Handle
    name: str


class RerunInit(Op):
    """Call `Module.__init__` on a module that has been in use."""

    module: Handle


class Register(Op):
    module: Handle
    method: Literal["register_parameter", "register_buffer", "add_module", "register_module"]
    name: str | int
    value: Operand
    persistent: bool | None = None


class Walk(Op):
    module: Handle
    method: Literal[
        "parameters",
        "named_parameters",
        "buffers",
        "named_buffers",
        "children",
        "named_children",
        "modules",
        "named_modules",
    ]
    prefix: str | None = None
    recurse: bool | None = None
    remove_duplicate: bool | None = None
    memo: Handle | None = None  # a module that counts as seen already


class Lookup(Op):
    module: Handle
    method: Literal["get_submodule", "get_parameter", "get_buffer"]
    path: str
    into: Handle | None = None


# Containers. `form` is how the members of a container are handed over.

DictForm = Literal["container", "dict", "pairs", "pair_iterator"]


class RebuildList(Op):
    """Call the container's class on its members."""

    module: Handle
    into: Handle
    form: Literal["container", "list", "iterator", "arguments", "named"] = "list"


class ListItems(Op):
    """Its length, and what iterating gives."""

    module: Handle


class GetItem(Op):
    module: Handle
    index: int


class SetItem(Op):
    module: Handle
    index: int
    value: Operand


class DelItem(Op):
    module: Handle
    index: int


class GetSlice(Op):
    module: Handle
    into: Handle
    start: int | None = None
    stop: int | None = None
    step: int | None = None


class DelSlice(Op):
    module: Handle
    start: int | None = None
    stop: int | None = None
    step: int | None = None


class Append(Op):
    module: Handle
    value: Operand


class Insert(Op):
    module: Handle
    index: int
    value: Operand


class Pop(Op):
    module: Handle
    index: int


class Remove(Op):
    module: Handle
    value: Handle


class Index(Op):
    """The member's first position, and how often it is there."""

    module: Handle
    value: Handle


class Reverse(Op):
    module: Handle


class SetSlice(Op):
    module: Handle
    other: Handle
    start: int | None = None
    stop: int | None = None


class Extend(Op):
    module: Handle
    other: Handle
    form: Literal["container", "list", "iterator"] = "list"


class AddInPlace(Op):
    module: Handle
    other: Handle


class Concatenate(Op):
    module: Handle
    other: Handle
    into: Handle


class Repeat(Op):
    module: Handle
    times: int
    into: Handle


class RepeatInPlace(Op):
    module: Handle
    times: int


class RebuildDict(Op):
    module: Handle
    into: Handle
    form: DictForm = "pairs"


class DictItems(Op):
    """Its length, what iterating gives, and its keys, values and items."""

    module: Handle


class HasKey(Op):
    module: Handle
    key: str


class GetKey(Op):
    module: Handle
    key: str


class SetKey(Op):
    module: Handle
    key: str | int
    value: Operand


class SetDefault(Op):
    module: Handle
    key: str
    value: Operand


class DelKey(Op):
    module: Handle
    key: str


class PopKey(Op):
    module: Handle
    key: str


class PopItem(Op):
    module: Handle


class Clear(Op):
    module: Handle


class Update(Op):
    module: Handle
    other: Handle
    form: DictForm = "pairs"


class Union(Op):
    module: Handle
    other: Handle
    into: Handle


class CopyDict(Op):
    module: Handle
    into: Handle


# Checkpoints


class StateDict(Op):
    module: Handle
    into: Handle
    destination: Handle | None = None
    prefix: str | None = None
    keep_vars: bool | None = None


class Load(Op):
    module: Handle
    checkpoint: Operand
    strict: bool | None = None
    assign: bool | None = None
    wrapped: bool = False  # as a read-only mapping that is no dict, and has no `_metadata`


class LoadOwn(Op):
    """Call `_load_from_state_dict` directly, as loaders of sharded checkpoints do.

    It gets a copy of the checkpoint, no metadata and `strict=True`. The result is the missing
    keys, the unexpected keys, and whether it listed an error.
    """

    module: Handle
    checkpoint: Handle
    prefix: str = ""


class SetEntry(Op):
    checkpoint: Handle
    key: str
    value: Operand


class DropEntry(Op):
    checkpoint: Handle
    key: str


class GetEntry(Op):
    checkpoint: Handle
    key: str
    into: Handle


class SwapEntries(Op):
    checkpoint: Handle
    key: str
    other: str


class ThroughFile(Op):
    """Save a checkpoint to a file and load it again."""

    checkpoint: Handle
    into: Handle


# Casts and moves


class To(Op):
    module: Handle
    dtype: Dtype | None = None
    device: str | None = None
    like: Operand = None  # a tensor to match; a plain value is a malformed call
    keywords: bool = False
    non_blocking: bool | None = None


class Shorthand(Op):
    module: Handle
    method: Literal["half", "float", "double", "bfloat16", "cpu", "metal"]


class Type(Op):
    """`type()`, given the dtype itself, its legacy name, or one of three malformed spellings."""

    module: Handle
    dtype: Dtype
    spelling: Literal["dtype", "legacy", "legacy-metal", "bare-name", "class", "number"] = "dtype"


class ToEmpty(Op):
    module: Handle
    device: str | None = None
    recurse: bool | None = None


class ShareMemory(Op):
    module: Handle


class Compile(Op):
    module: Handle
    mode: str | None = None


# Modes and gradients


class Train(Op):
    module: Handle
    mode: bool | str | None = None


class Eval(Op):
    module: Handle


class Apply(Op):
    """`apply` with a function that logs its argument."""

    module: Handle


class RequiresGrad(Op):
    module: Handle
    flag: bool | None = None


class ZeroGrad(Op):
    module: Handle
    set_to_none: bool | None = None


class Backward(Op):
    """`tensor.sum().backward()`, perhaps by way of a cast to `dtype` and of `clone`."""

    tensor: Handle
    dtype: Dtype | None = None
    clone: bool = False


class SetGrad(Op):
    tensor: Handle
    source: Handle


# Tensors


class View(Op):
    tensor: Handle
    into: Handle
    transposed: bool = False


class Write(Op):
    """`tensor.copy_(source)`, outside autograd."""

    tensor: Handle
    source: Handle


class Convert(Op):
    """A tensor's own `to`, `type` or `clone`. A dtype may be spelt as `float` or `HalfTensor`."""

    tensor: Handle
    into: Handle
    how: Literal["to", "type", "clone"] = "to"
    dtype: Dtype | None = None
    spelling: Literal["dtype", "python", "legacy"] = "dtype"
    device: str | None = None
    like: Handle | None = None
    keywords: bool = False
    copy: bool | None = None


class TypeName(Op):
    """`tensor.type()`, less the package's name."""

    tensor: Handle


class Add(Op):
    tensor: Handle
    other: Handle


# Calls and hooks


class AddHook(Op):
    """`register_<kind>_hook`, with a hook that logs what it sees and then does its action."""

    module: Handle
    into: Handle
    kind: HookKind
    action: Action = "log"
    removes: Handle | None = None
    prepend: bool | None = None
    with_kwargs: bool | None = None
    always_call: bool | None = None
    parent: Handle | None = None


class RemoveHook(Op):
    hook: Handle


class Call(Op):
    """Call a `Node` or a `Sequential` on 1. Gives the output, and any gradient of the input."""

    module: Handle
    gain: int | None = None
    fail: bool | None = None
    backward: bool = False
    device: str = "cpu"
    warnings_raise: bool = False  # under a filter that makes every warning an error


class CallBase(Op):
    """Call a bare `Module`."""


class CallLinear(Op):
    """Call a layer that was made lazy on one row of ones, and give the output's shape."""

    module: Handle
    inputs: int


class CallBatchNorm(Op):
    module: Handle


class LayerSizes(Op):
    """The `in_features` and `out_features` of a layer that was made lazy."""

    module: Handle


class HasUninitialized(Op):
    module: Handle


class Copy(Op):
    module: Handle
    into: Handle
    method: Literal["deepcopy", "pickle"] = "deepcopy"


class CopyShallow(Op):
    """`copy.copy`. The result is whether the copy is the module, and what its members are."""

    module: Handle


class Repr(Op):
    module: Handle
    listed: bool = False  # print a `ModuleList` of its children


# Weight initialisation


class InitSpec(_Record):
    """Its numbers are float64 words."""

    kind: Literal["zeros", "ones", "constant", "normal"] = "zeros"
    value: Bits = 0  # the constant, or the mean
    stddev: Bits = 0
    reinit_materialized: bool = False
    overrides: tuple[tuple[str, "InitSpec"], ...] = ()
    whole: int | None = None  # the constant as a Python int, in place of `value`
    bare: bool = False  # only `kind` is given, so the numbers are the framework's defaults


class InitWeights(Op):
    module: Handle
    spec: InitSpec
    seed: int | None = 0


# Scalars


class Cast(Op):
    source: Dtype
    target: Dtype
    words: tuple[Bits, ...]
    rounding: Literal["nearest-even", "nearest-away", "toward-zero", "up", "down"] | None = None
    saturate: bool | None = None
    device: str = "cpu"


class Scalar(_Record):
    """A TorchLean scalar type: a native or configured format, or complex pairs of one."""

    format: Dtype
    native: bool = False
    complex: bool = False


class Tag(Op):
    scalar: Scalar


class ReadTag(Op):
    """Find the scalar type that a tag stands for, and give its tag."""

    text: str


class Encode(Op):
    scalar: Scalar
    words: tuple[Bits, ...]  # one, or two for a complex scalar


class Decode(Op):
    scalar: Scalar
    json: str


class CheckedWord(Op):
    width: int
    json: str


class ReadJson(Op):
    scalar: Scalar
    shapes: tuple[Shape, ...]
    json: str


class ReadStream(Op):
    shapes: tuple[Shape, ...]
    hex: str


class ReadTlstate(Op):
    scalar: Scalar
    shapes: tuple[Shape, ...]
    hex: str


# Block-scaled formats

BlockFormatName = Annotated[str, "dtype"]
Extent = Shape | Literal["tensor", "channel"]  # a block of a `scaled_` format; by default "tensor"


class Quantize(Op):
    format: BlockFormatName
    shape: Shape
    words: tuple[Bits, ...]
    source: Dtype = "float32"
    scale_rule: Literal["floor", "ceil", "round-up", "even", "nearest", "nearest-normal"] | None = (
        None
    )
    tensor_scale: Bits | Literal["auto"] | None = None  # a float32 word
    block: Extent | None = None


class Dequantize(Op):
    format: BlockFormatName
    shape: Shape
    scales: tuple[Bits, ...]  # one for each block, in row-major order
    elements: tuple[Bits, ...]
    tensor_scale: Bits | None = None
    block: Extent | None = None
