"""Casts of 16M values, beside PyTorch on as many threads, and beside `ndarray.astype`."""

import os
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context
from statistics import geometric_mean
from unittest import mock

import numpy as np
import torch
from measuring import Row, best_times

from nnimpl.numbers import cast, get_num_threads
from nnimpl.numbers.dtypes import DTYPES
from nnimpl.numbers.machines.llvm import FEATURES

COUNT = 1 << 24
NARROW = ("float16", "bfloat16", "float8_e5m2", "float8_e4m3fn")
NARROWING = [(wide, narrow) for wide in ("float32", "float64") for narrow in NARROW]
WIDENING = [(narrow, wide) for wide, narrow in NARROWING]

Ratios = dict[tuple[str, str], float]


def _copy_bandwidth(values: np.ndarray) -> float:
    """Bytes read and written in a second by a plain copy, on as many threads as a cast has."""
    threads = get_num_threads()
    parts = np.array_split(values.copy(), threads), np.array_split(values, threads)
    with ThreadPoolExecutor(threads) as pool:
        (seconds,) = best_times(lambda: list(pool.map(np.copyto, *parts)))
    return 2 * values.nbytes / seconds


def _as_tensor(array: np.ndarray) -> torch.Tensor:
    return torch.from_numpy(array.view(f"u{array.itemsize}")).view(getattr(torch, array.dtype.name))


def _values() -> np.ndarray:
    torch.set_num_threads(get_num_threads())
    return np.random.default_rng(0).standard_normal(COUNT)


def _allocating(array: np.ndarray, target: str) -> float:
    """PyTorch's time over ours."""
    tensor = _as_tensor(array)
    ours, pytorch = best_times(
        lambda: cast(array, target), lambda: tensor.to(getattr(torch, target)), rounds=21
    )
    return pytorch / ours


def _beside_astype(array: np.ndarray, target: str) -> float:
    ours, numpy = best_times(
        lambda: cast(array, target), lambda: array.astype(DTYPES[target].numpy), rounds=3
    )
    return numpy / ours


def _allocating_rows(how: str) -> list[Row]:
    values = _values()
    ratios = {(a, b): _allocating(cast(values, a), b) for a, b in NARROWING}
    work, slowest = f"Narrow 16M values, allocating{how}", min(ratios, key=ratios.__getitem__)
    peer = f"PyTorch ({torch.backends.cpu.get_cpu_capability()})"
    least = Row(f"{work} (least)", peer, ratios[slowest], at_least=1, detail=" to ".join(slowest))
    return [_mean(work, peer, ratios, 2), least]


def _without_avx512() -> list[Row]:
    """Call it in a new process, before any loop has been compiled."""
    FEATURES.update({name: False for name in FEATURES if name.startswith(("avx512", "avx10"))})
    return _allocating_rows(", AVX2 only")


def _into_buffer(array: np.ndarray, target: str) -> tuple[float, float]:
    """PyTorch's time over ours, and the bytes that we read and write in a second."""
    out = cast(array, target)
    tensor, buffer = _as_tensor(array), _as_tensor(out)
    ours, pytorch = best_times(
        lambda: cast(array, target, out=out), lambda: buffer.copy_(tensor), rounds=11
    )
    return pytorch / ours, (array.nbytes + out.nbytes) / ours


def _mean(work: str, peer: str, ratios: Ratios, at_least: float | None, unit: str = "x") -> Row:
    detail = ", ".join(f"{a} to {b} {ratio:.2f}" for (a, b), ratio in ratios.items())
    mean = geometric_mean(ratios.values())
    return Row(f"{work} (geometric mean)", peer, mean, unit, at_least, detail=detail)


def rows() -> Iterator[Row]:
    yield from _allocating_rows("")
    if FEATURES.get("avx2"):
        held = mock.patch.dict(os.environ, ATEN_CPU_CAPABILITY="avx2")
        with held, ProcessPoolExecutor(1, get_context("spawn")) as process:
            yield from process.submit(_without_avx512).result()

    values = _values()
    numpy = {(a, b): _beside_astype(cast(values, a), b) for a, b in NARROWING}
    yield _mean("Narrow 16M values, allocating", "ndarray.astype (one thread)", numpy, 5)

    bandwidth = _copy_bandwidth(values)
    for verb, pairs in (("Narrow", NARROWING), ("Widen", WIDENING)):
        work = f"{verb} 16M values into a buffer"
        measured = {(a, b): _into_buffer(cast(values, a), b) for a, b in pairs}
        yield _mean(work, "PyTorch", {pair: both[0] for pair, both in measured.items()}, 1.0)
        shares = {pair: both[1] / bandwidth for pair, both in measured.items()}
        yield _mean(work, "memory-copy bandwidth", shares, None)
