"""Number formats, the cast kernel, block-scaled formats and the scalar encodings of checkpoints."""

from nnimpl.numbers import encodings
from nnimpl.numbers.casting import cast
from nnimpl.numbers.formats import FloatFormat
from nnimpl.numbers.quantizing import Quantized, dequantize, quantize
from nnimpl.numbers.threads import get_num_threads, set_num_threads

__all__ = [
    "FloatFormat",
    "Quantized",
    "cast",
    "dequantize",
    "encodings",
    "get_num_threads",
    "quantize",
    "set_num_threads",
]
