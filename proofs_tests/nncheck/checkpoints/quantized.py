"""The tensors of a quantized model that a cast must leave alone, found by their usual names."""

import re

from nnimpl.files import Checkpoint, Stored
from nnimpl.numbers.dtypes import DType, float8_e8m0fnu

# Names that only quantization uses: compressed-tensors, FP8, ModelOpt, ComfyUI, Mistral, torchao,
# bitsandbytes and ExLlama.
_ALWAYS = re.compile(
    r"""(?x)
    \w*(weight|input|output|act|activation)(_global|_block)?_(scales?|zero_points?|offset)(_inv|_2)?
    | scale_(weight|input|inv) | \w+_scales?_inv | qscale_\w+ | pre_quant_scale
    | (k|v|kv|kv_cache)_scale | _?amax | (nested_)?(absmax|quant_map) | SCB | q_scale_max
    """
)
# Names that ordinary layers use too, so they count only beside a quantized weight: GPTQ, AWQ,
# MLX, HQQ, Quanto, AQLM, gpt-oss and PyTorch's own.
_BESIDE = re.compile(
    r"(?i)(\w*_)?([qw]?scales?|q?zeros?|zero_points?|biases|shift|codebooks|su|sv|suh|svh)(_\w+)?"
)


def quantized_tensors(checkpoint: Checkpoint) -> set[Stored]:
    """Scales, and the quantized weights in the same module. Either is useless if one changes."""
    tensors = {k: v for k, v in checkpoint.entries.items() if isinstance(v, Stored)}
    narrow: dict[str, list[Stored]] = {}
    for key, stored in tensors.items():
        if _is_narrow(stored):
            # bitsandbytes puts a scale below its weight's name: `weight.absmax`.
            for owner in (_split(key)[0], key):
                narrow.setdefault(owner, []).append(stored)
    kept, owners = set(), set()
    for key, stored in tensors.items():
        owner, name = _split(key)
        is_beside = any(weight is not stored for weight in narrow.get(owner, ()))
        is_scale = _ALWAYS.fullmatch(name) or stored.scalar is float8_e8m0fnu
        if is_scale or (is_beside and _BESIDE.fullmatch(name)):
            kept.add(stored)
            owners.add(owner)
            # ModelOpt keeps it in a child: `weight_quantizer._amax`.
            if owner.endswith("_quantizer"):
                owners.add(_split(owner)[0])
            # bitsandbytes can pack its nibbles into a tensor of any dtype.
            if owner in tensors:
                kept.add(tensors[owner])
    return kept.union(*(narrow.get(owner, ()) for owner in owners))


def _split(key: str) -> tuple[str, str]:
    at = max(key.rfind("."), key.rfind("/"))
    return key[: max(at, 0)], key[at + 1 :]


def _is_narrow(stored: Stored) -> bool:
    """Values of at most a byte, or a matrix of integers into which they are packed."""
    scalar = stored.scalar
    if not isinstance(scalar, DType) or scalar.name == "bool":
        return False
    is_packed = "int" in scalar.name and scalar.itemsize < 8 and len(stored.shape) > 1
    return scalar.itemsize == 1 or is_packed
