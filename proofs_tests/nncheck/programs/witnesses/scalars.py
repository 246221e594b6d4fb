"""The witnesses for casts, encodings and containers."""

import json
from typing import Any

from nncheck.programs.format import Program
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
from nnspec.numbers import encodings
from nnspec.numbers.container import u64s
from nnspec.scalars import scalar_type

NATIVE, HALF = Scalar("float32", native=True), Scalar("float16")
PAIR = Scalar("float64", native=True, complex=True)
ONE, INFINITY, LARGEST, MINUS = 0x3F800000, 0x7F800000, 0x7F7FFFFF, 0x80000000
TIE = ONE + 0x1000  # halfway between 1 and the next float16


def narrow(target: str, *words: int, **options: Any) -> Program:
    return (Cast("float32", target, words, **options),)


def in_mode(rounding: str) -> Program:
    words = (TIE - 1, TIE, TIE + 1)
    return narrow("float16", *words, *(word | MINUS for word in words), rounding=rounding)


def document(*state: Any, tag: str = "torchlean_state_float32_bits_v1") -> Program:
    return (ReadJson(NATIVE, ((1, 2),), json.dumps({"state": state, "x": 0, "format": tag})),)


def stream(data: bytes) -> Program:
    return (ReadStream(((1,),), data.hex()),)


def tlstate(word: str, version: int = 1, pair: bool = False) -> Program:
    """One tf32 value, which takes three bytes; or a pair of float4, which takes one."""
    scalar = Scalar("float4_e2m1fn", complex=True) if pair else Scalar("tf32")
    tag = encodings.tag(scalar_type(scalar))[0]
    data = b"TLSTATE" + u64s(version, len(tag)) + tag.encode() + u64s(1, 1, 1, 1)
    return (ReadTlstate(scalar, ((1,),), data.hex() + word),)


SOUND = {"shape": [1, 2], "values": [ONE, 1]}
EARLIER = {"format": "torchlean_paramlist_bits_v1", "params": [{"shape": [], "values": [1]}]}
STREAM = b"TLSF32B" + (1).to_bytes(8, "little") * 5 + ONE.to_bytes(4, "little")

WITNESSES: dict[str, Program] = {
    "cast.same-dtype": narrow("float32", 0x7FA00001, MINUS),
    "cast.from-bool": (Cast("bool", "float32", (0, 1)),),
    "cast.e8m0": (Cast("float8_e8m0fnu", "float32", (0, 127, 254, 255)),),
    "cast.keeps-subnormals": (Cast("float16", "float32", (1, 0x83FF)),),
    "cast.to-bool": narrow("bool", MINUS, 1, INFINITY + 1),
    "cast.int-kept": (Cast("int8", "int32", (0x80, 0x7F)),),
    "cast.int-wraps": (Cast("int32", "int8", (300, 128)),),
    "cast.float-to-int-truncates": narrow("int32", 0x402CCCCD, 0xC02CCCCD),
    "cast.nan-stays-nan": narrow("bfloat16", INFINITY + 1),
    "cast.infinity": narrow("float16", INFINITY, INFINITY | MINUS),
    "cast.saturates": narrow("float8_e4m3fn", 0x43E88000, INFINITY, saturate=True),
    "cast.overflow-to-infinity": narrow("float16", 0x477FF000),
    "cast.overflow-to-nan": narrow("float8_e4m3fnuz", 0x43E88000),
    "cast.overflow-to-largest": narrow("float4_e2m1fn", LARGEST | MINUS),
    "cast.overflow-directed": narrow("float16", LARGEST, rounding="toward-zero"),
    "cast.signed-zero": narrow("float16", MINUS),
    "cast.underflow": narrow("float16", 0xB22BCC77, 0x33000000),
    "cast.exact": narrow("float16", ONE + 0x2000),
    "cast.ties-to-even": narrow("float16", TIE, TIE + 0x2000),
    "cast.rounds-once": (
        *narrow("float16", TIE - 1, TIE + 1),
        Cast("int32", "bfloat16", (2**24 + 2**16 + 1,)),
    ),
    "cast.nearest-away": in_mode("nearest-away"),
    "cast.toward-zero": in_mode("toward-zero"),
    "cast.rounds-up": in_mode("up"),
    "cast.rounds-down": in_mode("down"),
    "cast.complex-parts": (Cast("complex64", "complex128", (ONE, 1)),),
    "cast.real-to-complex": narrow("complex64", ONE | MINUS),
    "cast.complex-to-real": (Cast("complex64", "float32", (ONE, TIE)),),
    "cast.complex-to-bool": (Cast("complex64", "bool", (0, ONE, MINUS, 0)),),
    "encoding.native-tag": (Tag(NATIVE), Tag(Scalar("float64", native=True))),
    "encoding.configured-tag": (Tag(HALF), Tag(Scalar("float8_e4m3fnuz"))),
    "encoding.complex-tag": (Tag(PAIR),),
    "encoding.unknown-tag": (ReadTag("torchlean_state_bits_v2"),),
    "encoding.word-is-natural": tuple(CheckedWord(8, text) for text in ("-1", "1.0", "true")),
    "encoding.word-never-wraps": (CheckedWord(8, "256"), CheckedWord(64, str(2**64))),
    "encoding.word-in-range": (CheckedWord(8, "255"), CheckedWord(64, str(2**64 - 1))),
    "encoding.native-keeps-bits": (Encode(NATIVE, (1,)), Decode(NATIVE, str(MINUS))),
    "encoding.native-writes-one-nan": (Encode(NATIVE, (0xFFA00001,)),),
    "encoding.native-refuses-other-nans": (Decode(NATIVE, str(0x7FC00001)),),
    "encoding.configured-keeps-bits": (Encode(HALF, (0xFC01,)), Decode(HALF, str(0xFC01))),
    "encoding.complex-is-pair": (Encode(PAIR, (1, 2)), Decode(PAIR, "[1, 2]"), Decode(PAIR, "[1]")),
    "container.document": document(SOUND),
    "container.malformed": document(1),
    "container.other-tag": document(SOUND, tag="torchlean_state_bits_v1"),
    "container.earlier-tag": (
        ReadJson(Scalar("float64", native=True), ((),), json.dumps(EARLIER)),
    ),
    "container.tensor-count": document(SOUND, SOUND),
    "container.shape": document({**SOUND, "shape": [2, 1]}),
    "container.value-count": document({**SOUND, "values": [1]}),
    "container.stream": stream(STREAM),
    "container.stream-header": stream(STREAM.replace(b"B\x01", b"B\x02")),
    "container.stream-truncated": stream(STREAM[:-1]),
    "container.stream-trailing": stream(STREAM + b"\0"),
    "container.tlstate": tlstate("01fc03"),
    "container.tlstate-complex-word": tlstate("a3", pair=True),
    "container.tlstate-header": tlstate("01fc03", version=2),
    "container.tlstate-wide-word": tlstate("01fc0b"),
    "container.tlstate-truncated": tlstate("01fc"),
    "container.tlstate-trailing": tlstate("01fc0300"),
}
