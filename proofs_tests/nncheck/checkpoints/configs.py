"""What a model's config says about its dtype, and what an adapter's cannot."""

import json
from pathlib import Path
from typing import Any

from nncheck.errors import CannotRun

# transformers builds a model in the config's dtype, which PyTorch can do only for these.
CONFIG_DTYPES = ("float16", "bfloat16", "float32", "float64")
# The second is the name before transformers 4.56.
_DTYPE_KEYS = ("dtype", "torch_dtype")
MAX_CONFIG = 10**8
# The transformers class for each of PEFT's task types.
_AUTO_CLASSES = {
    "CAUSAL_LM": "AutoModelForCausalLM",
    "FEATURE_EXTRACTION": "AutoModel",
    "QUESTION_ANS": "AutoModelForQuestionAnswering",
    "SEQ_2_SEQ_LM": "AutoModelForSeq2SeqLM",
    "SEQ_CLS": "AutoModelForSequenceClassification",
    "TOKEN_CLS": "AutoModelForTokenClassification",
}


def _read(path: Path) -> dict[str, Any]:
    if not path.is_file() or path.stat().st_size > MAX_CONFIG:
        raise CannotRun(f"{path} is not a file of at most {MAX_CONFIG:,} bytes")
    try:
        config = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise CannotRun(f"{path} is not JSON: {error}") from None
    return config if isinstance(config, dict) else {}


def config_with(path: Path, dtype: str) -> bytes | None:
    """The config with `dtype`, for the model and its sub-models. None if nothing changes."""
    config = _read(path)
    if "model_type" in config and not any(key in config for key in _DTYPE_KEYS):
        config |= dict.fromkeys(_DTYPE_KEYS)
    sections = [config]
    for section in sections:
        for key, value in section.items():
            if key in _DTYPE_KEYS and _names_a_float(value, is_top=section is config):
                section[key] = dtype
            elif isinstance(value, dict) and not key.startswith(("quantization", "compression")):
                sections += [value] * ("model_type" in value or key.endswith("_config"))
    return None if config == _read(path) else json.dumps(config, indent=2).encode() + b"\n"


def _names_a_float(value: object, is_top: bool) -> bool:
    """A sub-model with no dtype follows the model."""
    return is_top if value is None else str(value).removeprefix("torch.") in CONFIG_DTYPES


def adapter_calls(path: Path, folder: Path, dtype: str) -> list[str]:
    """Python that loads the adapter in `folder` in `dtype`, which none of its files can ask for.

    transformers gives an adapter its base model's dtype. PEFT then widens it, unless told not to.
    """
    config = _read(path)
    kind = _AUTO_CLASSES.get(str(config.get("task_type")))
    match config.get("auto_mapping"):
        case {"base_model_class": str(name), "parent_library": str(library)} if not kind:
            kind = name if name.isidentifier() and library.startswith("transformers") else None
    load, base = f"transformers.{kind}.from_pretrained", config.get("base_model_name_or_path")
    calls, model = [], f"base_model_in_{dtype}"
    if kind and base:
        revision = f", revision={config['revision']!r}" if config.get("revision") else ""
        model = f"{load}({base!r}{revision}, dtype={dtype!r})"
        if config.get("peft_type") == "LORA" and not revision:
            calls.append(f"{load}({str(folder)!r}, dtype={dtype!r})")
    arguments = f"{model}, {str(folder)!r}, autocast_adapter_dtype=False"
    return [*calls, f"peft.PeftModel.from_pretrained({arguments})"]
