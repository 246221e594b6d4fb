"""The operations on bare scalars. Their rules are in `nnspec.numbers`."""

import json
from decimal import Decimal

from nnspec.clauses import Clause
from nnspec.machine.operations import (
    Cast,
    CheckedWord,
    Decode,
    Encode,
    ReadJson,
    ReadStream,
    ReadTag,
    ReadTlstate,
    Scalar,
    Tag,
)
from nnspec.machine.outcomes import ANY_REFUSAL, Refusal, Unspecified
from nnspec.machine.world import World, require, rule
from nnspec.numbers import container, encodings, tlstate
from nnspec.numbers.casts import Rounding, cast_words
from nnspec.numbers.formats import ComplexFormat, FloatFormat, Format, parse_format
from nnspec.tensors import TENSOR_DTYPES, fits, require_words


def _format(name: str) -> Format:
    try:
        return parse_format(name)
    except ValueError as error:
        raise Unspecified(str(error)) from None


def is_tensor_cast(op: Cast) -> bool:
    """Whether `Tensor.to` can do it. The other casts work on bare words."""
    return op.rounding is None and op.saturate is None and {op.source, op.target} <= TENSOR_DTYPES


@rule
def cast(world: World, op: Cast) -> object:
    source, target = _format(op.source), _format(op.target)
    require(fits(op.source, op.device) and fits(op.target, op.device), "not on this device")
    require_words(op.words, source)
    require(len(op.words) % 2 == 0 or not isinstance(source, ComplexFormat), "half an element")
    is_plain = is_tensor_cast(op)
    require(is_plain or ComplexFormat not in (type(source), type(target)), "complex, in a mode")
    require(is_plain or op.device == "cpu", "only tensors live on a device")
    rounding = Rounding(op.rounding or Rounding.NEAREST_EVEN)
    saturate = world.profile.saturates(op.target) if op.saturate is None else op.saturate
    words, fired = cast_words(op.words, source, target, rounding, saturate)
    require(fired, "every result is unspecified")
    world.fired += fired
    return words


def scalar_type(scalar: Scalar) -> encodings.ScalarType:
    format = _format(scalar.format)
    if not isinstance(format, FloatFormat):
        raise Unspecified(f"{scalar.format} is not a float format")
    require(not scalar.native or format in encodings.NATIVE_TAGS, f"{scalar.format} is not native")
    inner = encodings.Native(format) if scalar.native else encodings.Configured(format)
    return encodings.Complex(inner) if scalar.complex else inner


def _parsed(text: str) -> object:
    try:
        return json.loads(text, parse_float=Decimal)
    except (ValueError, ArithmeticError, RecursionError):
        raise Unspecified("the text is not JSON") from None


def _answer(world: World, value: object, *fired: Clause) -> object:
    world.fired += fired
    if isinstance(value, encodings.Refusal):
        raise Refusal(ANY_REFUSAL)
    return tuple(value) if isinstance(value, list) else value


def _tensors(world: World, reading: container.Reading) -> object:
    tensors, fired = reading
    if isinstance(tensors, encodings.Refusal):
        return _answer(world, tensors, *fired)
    answer = _answer(world, [(tensor.shape, tensor.values) for tensor in tensors], *fired)
    return answer


@rule
def tag(world: World, op: Tag) -> object:
    return _answer(world, *encodings.tag(scalar_type(op.scalar)))


@rule
def read_tag(world: World, op: ReadTag) -> object:
    found, fired = encodings.parse_tag(op.text)
    return _answer(world, found if isinstance(found, encodings.Refusal) else op.text, fired)


@rule
def encode(world: World, op: Encode) -> object:
    require(len(op.words) == 1 + op.scalar.complex, "not one scalar")
    require_words(op.words, _format(op.scalar.format))
    scalar = (op.words[0], op.words[1]) if op.scalar.complex else op.words[0]
    return _answer(world, *encodings.encode(scalar_type(op.scalar), scalar))


@rule
def decode(world: World, op: Decode) -> object:
    return _answer(world, *encodings.decode(scalar_type(op.scalar), _parsed(op.json)))


@rule
def checked_word(world: World, op: CheckedWord) -> object:
    require(0 < op.width <= 4096, "a bad width")
    return _answer(world, *encodings.checked_word(op.width, _parsed(op.json)))


@rule
def read_json(world: World, op: ReadJson) -> object:
    reading = container.read_document(_parsed(op.json), scalar_type(op.scalar), op.shapes)
    return _tensors(world, reading)


def _data(op: ReadStream | ReadTlstate) -> bytes:
    require(all(0 <= size < 2**16 for shape in op.shapes for size in shape), "a bad size")
    try:
        return bytes.fromhex(op.hex)
    except ValueError:
        raise Unspecified("the text is not hex") from None


@rule
def read_stream(world: World, op: ReadStream) -> object:
    return _tensors(world, container.read_stream(_data(op), op.shapes))


@rule
def read_tlstate(world: World, op: ReadTlstate) -> object:
    return _tensors(world, tlstate.read(_data(op), scalar_type(op.scalar), op.shapes))
