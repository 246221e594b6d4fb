"""TorchLean's scalar encodings: how one value is written in a JSON checkpoint, and its tag."""

import re
import reprlib
from dataclasses import dataclass
from typing import Any

import numpy as np

from nnimpl.numbers.dtypes import as_format
from nnimpl.numbers.formats import MAX_WIDTH, FloatFormat, checked_words, word_dtype

_NATIVE_TAGS = {"float64": "torchlean_state_bits_v1", "float32": "torchlean_state_float32_bits_v1"}
_COMPLEX_PREFIX = "torchlean_state_complex_v1("
_NUMBER = "([1-9][0-9]{0,19})"
_CONFIGURED_TAG = re.compile(f"torchlean_state_binary_{_NUMBER}_{_NUMBER}_{_NUMBER}_([a-z-]+)_v1")
MAX_NESTING = 16


def checked_word(width: int, value: object) -> int:
    """A JSON value as a word of `width` bits. One that is out of range is refused, not wrapped."""
    if type(value) is not int or value < 0:
        raise ValueError(f"a word is a natural number, not {_brief(value)}")
    if value >> width:
        raise ValueError(f"a word of {value.bit_length()} bits does not fit in {width}")
    return value


def _brief(value: object) -> str:
    return "a negative number" if type(value) is int and value < 0 else reprlib.repr(value)


@dataclass(frozen=True)
class Encoding:
    """Words of `format`, in pairs nested `nesting` deep: 0 for real values and 1 for complex."""

    tag: str
    format: FloatFormat
    is_native: bool
    nesting: int = 0

    def encode(self, words: np.ndarray) -> list[Any]:
        """One JSON value for each scalar, in row-major order. A pair is a trailing axis of 2."""
        words, pair = checked_words(self.format.width, np.asarray(words)), (2,) * self.nesting
        if words.shape[words.ndim - self.nesting :] != pair:
            raise ValueError(f"complex words need trailing axes {pair}, not shape {words.shape}")
        values: list[Any] = self._exported(words).reshape(-1, *pair).tolist()
        return values

    def decode(self, values: list[Any]) -> np.ndarray:
        """The words of a list of JSON values."""
        if not isinstance(values, list):
            raise ValueError(f"values come in a list, not as {_brief(values)}")
        shape = (len(values), *(2,) * self.nesting)
        for _ in range(self.nesting):
            for pair in values:
                if not isinstance(pair, list) or len(pair) != 2:
                    raise ValueError(f"a complex value is a pair of words, not {_brief(pair)}")
            values = [coordinate for pair in values for coordinate in pair]
        width = self.format.width
        words = np.array([checked_word(width, value) for value in values], word_dtype(width))
        altered = words[self._exported(words) != words]
        if altered.size:
            raise ValueError(
                f"{altered[0]:#x} is not the canonical NaN, the only one in {self.tag}"
            )
        return words.reshape(shape)

    def _exported(self, words: np.ndarray) -> np.ndarray:
        """Lean's native floats have one NaN; its configured formats keep every word."""
        if not self.is_native:
            return words
        is_nan = words & self.format.sign_bit - 1 > self.format.beyond
        return np.where(is_nan, words.dtype.type(self.format.nan), words)


def native(name: str) -> Encoding:
    """Lean's `Float` ("float64") or `Float32` ("float32")."""
    if name not in _NATIVE_TAGS:
        raise ValueError(f"the native encodings are float64 and float32, not {name!r}")
    return Encoding(_NATIVE_TAGS[name], configured(name).format, is_native=True)


def configured(spelling: object) -> Encoding:
    """The encoding of a `FloatFormat`, or of a named one."""
    try:
        found = as_format(spelling)
    except TypeError as error:
        raise ValueError(str(error)) from None
    if not isinstance(found, FloatFormat):
        raise ValueError(f"{spelling} has no TorchLean encoding: it is not a binary float format")
    fields = f"{found.exponent_bits}_{found.fraction_bits}_{found.bias}_{found.encoding}"
    return Encoding(f"torchlean_state_binary_{fields}_v1", found, is_native=False)


def complex_of(inner: Encoding) -> Encoding:
    if inner.nesting == MAX_NESTING:
        raise ValueError(f"complex encodings nest at most {MAX_NESTING} deep")
    tag = f"{_COMPLEX_PREFIX}{inner.tag})"
    return Encoding(tag, inner.format, inner.is_native, inner.nesting + 1)


def from_tag(tag: object) -> Encoding:
    """The encoding that writes exactly this tag."""
    if not isinstance(tag, str):
        raise ValueError(f"a format tag is a string, not {_brief(tag)}")
    if tag.count("(") > MAX_NESTING:
        raise ValueError(f"complex encodings nest at most {MAX_NESTING} deep")
    if tag.startswith(_COMPLEX_PREFIX) and tag.endswith(")"):
        return complex_of(from_tag(tag[len(_COMPLEX_PREFIX) : -1]))
    for name, known in _NATIVE_TAGS.items():
        if tag == known:
            return native(name)
    if match := _CONFIGURED_TAG.fullmatch(tag):
        if (width := 1 + int(match[1]) + int(match[2])) > MAX_WIDTH:
            raise ValueError(
                f"the tag's words have {width} bits, and nnimpl holds at most {MAX_WIDTH} bits"
            )
        return configured(FloatFormat(int(match[1]), int(match[2]), int(match[3]), match[4]))
    raise ValueError(f"unknown format tag {tag[:100]!r}")
