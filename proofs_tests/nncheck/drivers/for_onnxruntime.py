"""ONNX Runtime's Cast operator, on the CPU."""

import os
from functools import cache
from typing import Any

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import ml_dtypes  # noqa: F401 (gives numpy the names of the narrow dtypes)
import numpy as np
import onnxruntime as ort
from onnx import helper

SATURATES = {"float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz"}
DTYPES = {
    *("bool", "bfloat16", "float16", "float32", "float64", *SATURATES),
    *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)),
}


def describe(device: str | None) -> str:
    return f"onnxruntime {ort.__version__} on cpu"


def onnx_type(name: str) -> Any:
    return helper.np_dtype_to_tensor_dtype(np.dtype(name))


@cache
def session(source: str, target: str, saturate: bool) -> Any:
    options = {"saturate": saturate} if target in SATURATES else {}
    node = helper.make_node("Cast", ["x"], ["y"], to=onnx_type(target), **options)
    x = helper.make_tensor_value_info("x", onnx_type(source), [None])
    y = helper.make_tensor_value_info("y", onnx_type(target), [None])
    graph, opset = helper.make_graph([node], "cast", [x], [y]), helper.make_opsetid("", 24)
    model = helper.make_model_gen_version(graph, opset_imports=[opset])
    settings = ort.SessionOptions()
    settings.intra_op_num_threads = 1
    return ort.InferenceSession(model.SerializeToString(), settings, ["CPUExecutionProvider"])


def cast(words: Any, source: str, target: str, saturate: bool = False) -> Any:
    """Both arrays are bound by address, since ONNX Runtime has no numpy form of a float8."""
    result = np.zeros(len(words), f"u{np.dtype(target).itemsize}")
    binding = session(source, target, saturate).io_binding()
    binding.bind_input("x", "cpu", 0, onnx_type(source), words.shape, words.ctypes.data)
    binding.bind_output("y", "cpu", 0, onnx_type(target), words.shape, result.ctypes.data)
    session(source, target, saturate).run_with_iobinding(binding)
    return result
