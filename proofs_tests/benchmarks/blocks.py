"""Quantising 16M float32 values, beside the fastest of torchao, MLX and gguf."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

import gguf
import mlx.core as mx
import numpy as np
import torch
from measuring import Row, best_times
from torchao.prototype.mx_formats.mx_tensor import to_mx
from torchao.prototype.mx_formats.nvfp4_tensor import nvfp4_quantize

import nnimpl

SHAPE = (4096, 4096)
TARGETS = {"mxfp4": 20, "nvfp4": 10, "mxfp8": 3}


def _peers(values: np.ndarray, name: str, pool: ThreadPoolExecutor) -> dict[str, Callable]:
    """MLX and gguf use one core for a call, so each thread gets its own share of the rows."""
    tensor, parts = torch.from_numpy(values), np.array_split(values, nnimpl.get_num_threads())
    on_streams = [(mx.array(part), mx.new_stream(mx.cpu)) for part in parts]
    peers = {
        "torchao": {
            "mxfp4": lambda: to_mx(tensor, torch.float4_e2m1fn_x2, 32),
            "nvfp4": lambda: nvfp4_quantize(tensor),
            "mxfp8": lambda: to_mx(tensor, torch.float8_e4m3fn, 32),
        }[name],
        "MLX": lambda: mx.eval([mx.quantize(x, mode=name, stream=s) for x, s in on_streams]),
    }
    if name == "mxfp4":
        kinds = [gguf.GGMLQuantizationType.MXFP4] * len(parts)
        peers["gguf"] = lambda: list(pool.map(gguf.quants.quantize, parts, kinds))
    return peers


def _race(values: np.ndarray, name: str, threads: int) -> Row:
    nnimpl.set_num_threads(threads)
    torch.set_num_threads(threads)
    with ThreadPoolExecutor(threads) as pool:
        peers = _peers(values, name, pool)
        seconds = best_times(lambda: nnimpl.quantize(values, name), *peers.values(), rounds=5)
    times = dict(zip(["nnimpl", *peers], seconds, strict=True))
    fastest = min(peers, key=times.__getitem__)
    rates = ", ".join(f"{who} {values.size / time / 1e6:,.0f}" for who, time in times.items())
    work = f"Quantise 16M values to {name}, {threads} thread{'s' * (threads > 1)}"
    ratio = times[fastest] / times["nnimpl"]
    return Row(work, fastest, ratio, "x", TARGETS[name], detail=f"M values a second: {rates}")


def rows() -> Iterator[Row]:
    values = np.random.default_rng(0).standard_normal(SHAPE, np.float32)
    for threads in sorted({1, nnimpl.get_num_threads()}):
        for name in TARGETS:
            yield _race(values, name, threads)
