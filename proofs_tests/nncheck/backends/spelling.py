"""Each operation as one line of Python, with PyTorch's names.

A method is named after its operation, and gives an expression whose value is the result, or a
statement. Text from a program reaches a line only through `repr`.
"""

import keyword
import struct

from nncheck.numbers.describe import number_text
from nncheck.programs.format import NAMES, name_of
from nnspec.conversion import PYTHON_NAMES
from nnspec.machine import operations as ops
from nnspec.machine.scenes import Scene
from nnspec.module.moving import LEGACY_TYPES
from nnspec.numbers.formats import (
    NAMED,
    FloatFormat,
    coordinate_format,
    parse_format,
)
from nnspec.numbers.words import Finite, decode
from nnspec.scalars import is_tensor_cast

# The dtypes whose ordinary values a script may show as numbers. Nothing is rounded in making them.
READABLE = ("float16", "bfloat16", "float32", "float64", "int8", "int16", "int32", "int64", "bool")


def arguments(*positional: str | None, **keywords: object) -> str:
    """Positional arguments are source text; keyword values are literals. None is left out."""
    named = (f"{name}={value!r}" for name, value in keywords.items() if value is not None)
    return ", ".join([*(text for text in positional if text is not None), *named])


def is_plain_name(name: str) -> bool:
    return name.isascii() and name.isidentifier() and not keyword.iskeyword(name)


def attribute(owner: str, name: str) -> str:
    return f"{owner}.{name}" if is_plain_name(name) else f"getattr({owner}, {name!r})"


def hex_list(words: tuple[int, ...]) -> str:
    return f"[{', '.join(map(hex, words))}]"


def are_readable(words: tuple[int, ...], dtype: str) -> bool:
    if dtype not in READABLE or not words:
        return False
    return all(isinstance(decode(word, coordinate_format(NAMED[dtype])), Finite) for word in words)


def _float64(word: int) -> str:
    (value,) = struct.unpack("<d", word.to_bytes(8, "little"))
    return repr(value) if value - value == 0 else f"float('{value}')"


class Spelling:
    package: str
    cast_method = "to"  # a tensor's
    readable = False  # set while a script is printed: show numbers, not bits, where both are exact
    bare_modules = False  # set while a script is printed that never calls or prints a `Node`

    def dtype(self, name: str) -> str:
        return f"{self.package}.{name}"

    def placed(self, source: str, device: str) -> str:
        return source if device == "cpu" else f"{source}.to({device!r})"

    def tensor(self, words: tuple[int, ...], dtype: str, shape: ops.Shape | None = None) -> str:
        if self.readable and are_readable(words, dtype) and len(shape or ()) < 2:
            values = ", ".join(number_text(w, coordinate_format(NAMED[dtype])) for w in words)
            values = values if shape == () else f"[{values}]"
            return self.literal(values, dtype)
        size = None if shape is None else repr(shape)
        return f"from_bits({arguments(hex_list(words), self.dtype(dtype), size)})"

    def literal(self, values: str, dtype: str) -> str:
        return f"{self.package}.tensor({values}, dtype={self.dtype(dtype)})"

    def scene(self, op: ops.Op) -> str:
        """Each scene is the function of its name in `scenery.py`."""
        return f"{name_of(op)}({arguments(**vars(op))})"

    def new_module(self, op: ops.NewModule) -> str:
        if self.bare_modules and op.kind == "Node":
            return "nn.Module()"
        extra = op.extra if op.extra or op.kind == "Stateful" else None
        private = arguments(_extra=extra, _note=op.extra_repr or None)
        made = "patched(Node())" if op.kind == "Patched" else f"{op.kind}()"
        return f"having({made}, {private})" if private else made

    def new_linear(self, op: ops.NewLinear) -> str:
        sizes = arguments(str(op.inputs) if op.inputs else None, str(op.outputs), bias=op.bias)
        return self.placed(f"nn.{'Linear' if op.inputs else 'LazyLinear'}({sizes})", op.device)

    def new_tensor(self, op: ops.NewTensor) -> str:
        if op.words is None:
            made = f"{self.package}.FakeTensor({op.shape}, {self.dtype(op.dtype)})"
        else:
            made = self.tensor(op.words, op.dtype, op.shape)
        made = self.placed(made, op.device)
        flag = None if op.requires_grad else False
        return f"nn.Parameter({arguments(made, requires_grad=flag)})" if op.parameter else made

    def new_checkpoint(self, op: ops.NewCheckpoint) -> str:
        return "{}"

    def set_attr(self, op: ops.SetAttr) -> str:
        if is_plain_name(op.name):
            return f"{op.module}.{op.name} = {op.value}"
        return f"setattr({op.module}, {op.name!r}, {op.value})"

    def get_attr(self, op: ops.GetAttr) -> str:
        return attribute(op.module, op.name)

    def del_attr(self, op: ops.DelAttr) -> str:
        return f"delattr({op.module}, {op.name!r})"

    def try_name(self, op: ops.TryName) -> str:
        weight = ops.NewTensor("t0", "float32", (1,), (0,), parameter=True, requires_grad=True)
        value = self.new_linear(ops.NewLinear("m0", 1)) if op.child else self.new_tensor(weight)
        return f"survives({op.name!r}, {value})"

    def register(self, op: ops.Register) -> str:
        given = arguments(repr(op.name), str(op.value), persistent=op.persistent)
        return f"{op.module}.{op.method}({given})"

    def walk(self, op: ops.Walk) -> str:
        # Lucid's memo holds ids and PyTorch's holds modules.
        memo = op.memo and f"memo={{{op.memo}, id({op.memo})}}"
        given = arguments(
            memo, prefix=op.prefix, recurse=op.recurse, remove_duplicate=op.remove_duplicate
        )
        return f"list({op.module}.{op.method}({given}))"

    def lookup(self, op: ops.Lookup) -> str:
        return f"{op.module}.{op.method}({op.path!r})"

    def state_dict(self, op: ops.StateDict) -> str:
        destination = op.destination and f"destination={op.destination}"
        given = arguments(destination, prefix=op.prefix, keep_vars=op.keep_vars)
        return f"{op.module}.state_dict({given})"

    def load(self, op: ops.Load) -> str:
        checkpoint = f"MappingProxyType({op.checkpoint})" if op.wrapped else str(op.checkpoint)
        given = arguments(checkpoint, strict=op.strict, assign=op.assign)
        return f"incompatible({op.module}.load_state_dict({given}))"

    def load_own(self, op: ops.LoadOwn) -> str:
        return f"load_own({op.module}, {op.checkpoint}, {op.prefix!r})"

    def set_entry(self, op: ops.SetEntry) -> str:
        return f"{op.checkpoint}[{op.key!r}] = {op.value}"

    def drop_entry(self, op: ops.DropEntry) -> str:
        return f"del {op.checkpoint}[{op.key!r}]"

    def get_entry(self, op: ops.GetEntry) -> str:
        return f"{op.checkpoint}[{op.key!r}]"

    def swap_entries(self, op: ops.SwapEntries) -> str:
        return f"swap({op.checkpoint}, {op.key!r}, {op.other!r})"

    def through_file(self, op: ops.ThroughFile) -> str:
        return f"through_file({op.checkpoint})"

    def save_twice(self, op: ops.SaveTwice) -> str:
        return f"saved_bytes({op.checkpoint}) == saved_bytes({op.checkpoint})"

    def to(self, op: ops.To) -> str:
        given = {
            "device": None if op.device is None else repr(op.device),
            "dtype": op.dtype and self.dtype(op.dtype),
            "like": None if op.like is None else op.like if isinstance(op.like, str) else "[0]",
        }
        texts = [f"{key}={text}" if op.keywords else text for key, text in given.items() if text]
        return f"{op.module}.to({arguments(*texts, non_blocking=op.non_blocking)})"

    def shorthand(self, op: ops.Shorthand) -> str:
        return f"{op.module}.{op.method}()"

    def type(self, op: ops.Type) -> str:
        spelled = {
            "dtype": self.dtype(op.dtype),
            "legacy": repr(f"{self.package}.{LEGACY_TYPES.get(op.dtype)}"),
            "legacy-metal": repr(f"{self.package}.metal.{LEGACY_TYPES.get(op.dtype)}"),
            "bare-name": repr(op.dtype),
            "class": "float",
            "number": "3",
        }
        return f"{op.module}.type({spelled[op.spelling]})"

    def to_empty(self, op: ops.ToEmpty) -> str:
        return f"{op.module}.to_empty({arguments(device=op.device, recurse=op.recurse)})"

    def share_memory(self, op: ops.ShareMemory) -> str:
        return f"{op.module}.share_memory()"

    def compile(self, op: ops.Compile) -> str:
        return f"{op.module}.compile({arguments(mode=op.mode)})"

    def train(self, op: ops.Train) -> str:
        return f"{op.module}.train({'' if op.mode is None else repr(op.mode)})"

    def eval(self, op: ops.Eval) -> str:
        return f"{op.module}.eval()"

    def apply(self, op: ops.Apply) -> str:
        return f"{op.module}.apply(log.append)"

    def requires_grad(self, op: ops.RequiresGrad) -> str:
        return f"{op.module}.requires_grad_({'' if op.flag is None else op.flag})"

    def zero_grad(self, op: ops.ZeroGrad) -> str:
        return f"{op.module}.zero_grad({arguments(set_to_none=op.set_to_none)})"

    def backward(self, op: ops.Backward) -> str:
        cast = f".{self.cast_method}({self.dtype(op.dtype)})" if op.dtype else ""
        return f"{op.tensor}{cast}{'.clone()' * op.clone}.sum().backward()"

    def set_grad(self, op: ops.SetGrad) -> str:
        return f"{op.tensor}.grad = {op.source}.detach().clone()"

    def view(self, op: ops.View) -> str:
        return f"{op.tensor}.detach(){'.T' if op.transposed else ''}"

    def write(self, op: ops.Write) -> str:
        return f"write({op.tensor}, {op.source})"

    def convert(self, op: ops.Convert) -> str:
        dtype = op.dtype and {
            "dtype": self.dtype(op.dtype),
            "python": PYTHON_NAMES.get(op.dtype),
            "legacy": repr(f"{self.package}.{LEGACY_TYPES.get(op.dtype)}"),
        }.get(op.spelling)
        given = {"device": op.device and repr(op.device), "dtype": dtype, "like": op.like}
        texts = [f"{key}={text}" if op.keywords else text for key, text in given.items() if text]
        return f"{op.tensor}.{op.how}({arguments(*texts, copy=op.copy)})"

    def type_name(self, op: ops.TypeName) -> str:
        return f"{op.tensor}.type().partition('.')[2]"

    def add(self, op: ops.Add) -> str:
        return f"{op.tensor} + {op.other}"

    def add_hook(self, op: ops.AddHook) -> str:
        function = "backward_hook" if op.kind == "full_backward" else f"{op.kind}_hook"
        function += "_kwargs" if op.with_kwargs else ""
        action = f"prune {op.parent}" if op.parent else op.removes or op.action
        hook = f"partial({function}, {op.into!r}, {action!r})"
        given = arguments(
            hook, prepend=op.prepend, with_kwargs=op.with_kwargs, always_call=op.always_call
        )
        return f"{op.module}.register_{op.kind}_hook({given})"

    def remove_hook(self, op: ops.RemoveHook) -> str:
        return f"{op.hook}.remove()"

    def call(self, op: ops.Call) -> str:
        device = None if op.device == "cpu" else op.device
        given = arguments(
            op.module, backward=op.backward or None, device=device, gain=op.gain, fail=op.fail
        )
        return f"{'call_strictly' if op.warnings_raise else 'call'}({given})"

    def call_base(self, op: ops.CallBase) -> str:
        return "nn.Module()(1)"

    def call_linear(self, op: ops.CallLinear) -> str:
        return f"call_linear({op.module}, {op.inputs})"

    def has_uninitialized(self, op: ops.HasUninitialized) -> str:
        return f"{op.module}.has_uninitialized_parameters()"

    def copy(self, op: ops.Copy) -> str:
        if op.method == "pickle":
            return f"pickle.loads(pickle.dumps({op.module}))"
        return f"copy.deepcopy({op.module})"

    def repr(self, op: ops.Repr) -> str:
        shown = f"nn.ModuleList({op.module}.children())" if op.listed else op.module
        return f"repr({shown})"

    def cast(self, op: ops.Cast) -> str:
        return f"{self.cast_of(op, None)}.tolist()"

    def cast_of(self, op: ops.Cast, array: str | None) -> str:
        """The result's words as an array, from the operation's words or from a named array."""
        if is_tensor_cast(op):
            return f"word_array({self.tensor_cast(op, array)})"
        formats = self.format(op.source), self.format(op.target)
        width = parse_format(op.source).width
        words = array or hex_list(op.words)
        given = arguments(words, str(width), *formats, rounding=op.rounding, saturate=op.saturate)
        return f"cast_words({given})"

    def tensor_cast(self, op: ops.Cast, array: str | None = None) -> str:
        made = array and f"from_bits({array}, {self.dtype(op.source)})"
        made = made or self.tensor(op.words, op.source)
        return f"{self.placed(made, op.device)}.{self.cast_method}({self.dtype(op.target)})"

    # The rest have no counterpart in PyTorch, and use nnimpl's names.

    def format(self, name: str) -> str:
        found = parse_format(name)
        if name in NAMED or not isinstance(found, FloatFormat):
            return repr(name)
        fields = found.exponent_bits, found.fraction_bits, found.bias, str(found.encoding)
        return f"{self.package}.FloatFormat{fields}"

    def cast_matrix(self, op: ops.CastMatrix) -> str:
        options = {name: value for name, value in vars(op).items() if name != "words"}
        return f"cast_matrix({arguments(hex_list(op.words), **options)})"

    def init_spec(self, spec: ops.InitSpec) -> str:
        numbers = {"constant": [spec.value], "normal": [spec.value, spec.stddev]}.get(spec.kind, [])
        given = arguments(*map(_float64, numbers)) if spec.whole is None else spec.whole
        made = f"nn.InitSpec.{spec.kind}({given})"
        if not spec.overrides and not spec.reinit_materialized:
            return made
        rows = ", ".join(f"({key!r}, {self.init_spec(row)})" for key, row in spec.overrides)
        return f"init_spec({made}, {spec.reinit_materialized}, [{rows}])"

    def init_weights(self, op: ops.InitWeights) -> str:
        return f"{op.module}.init_weights({arguments(self.init_spec(op.spec), seed=op.seed)})"

    def encoding(self, scalar: ops.Scalar) -> str:
        family = "native" if scalar.native else "configured"
        real = f"{self.package}.encodings.{family}({self.format(scalar.format)})"
        return f"{self.package}.encodings.complex_of({real})" if scalar.complex else real

    def tag(self, op: ops.Tag) -> str:
        return f"{self.encoding(op.scalar)}.tag"

    def read_tag(self, op: ops.ReadTag) -> str:
        return f"{self.package}.encodings.from_tag({op.text!r}).tag"

    def encode(self, op: ops.Encode) -> str:
        width = parse_format(op.scalar.format).width
        return f"encode({self.encoding(op.scalar)}, {hex_list(op.words)}, {width})"

    def decode(self, op: ops.Decode) -> str:
        return f"{self.encoding(op.scalar)}.decode([json.loads({op.json!r})])[0].tolist()"

    def checked_word(self, op: ops.CheckedWord) -> str:
        return f"{self.package}.encodings.checked_word({op.width}, json.loads({op.json!r}))"

    def read_json(self, op: ops.ReadJson) -> str:
        given = f"{op.json.encode()!r}, {self.encoding(op.scalar)}.tag, {list(op.shapes)}"
        read = f"{self.package}.files.read_torchlean_json({given})"
        return f"tensors_read({read}, {op.scalar.complex})"

    def read_stream(self, op: ops.ReadStream) -> str:
        given = f"bytes.fromhex({op.hex!r}), {list(op.shapes)}"
        return f"tensors_read({self.package}.files.read_torchlean_stream({given}))"


for _kind in Scene.__subclasses__():
    setattr(Spelling, NAMES[_kind], Spelling.scene)
