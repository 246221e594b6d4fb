import io
import pickle
import zipfile

import ml_dtypes
import numpy as np
import pytest

import nnimpl

E4M3 = ml_dtypes.float8_e4m3fn


@pytest.fixture
def write(tmp_path):
    """Saves arrays as tensors, lists as float32 tensors, and anything else as extra state."""

    def entry(value):
        value = np.array(value, np.float32) if isinstance(value, list) else value
        return nnimpl.from_numpy(value) if isinstance(value, np.ndarray) else value

    def save(name, state, **options):
        nnimpl.save({key: entry(value) for key, value in state.items()}, tmp_path / name, **options)

    return save


@pytest.fixture
def write_pt(tmp_path):
    """Writes what `torch.save` would for float32 arrays as tensors, without PyTorch."""

    def save(name, value):
        storages = {}

        class Pickler(pickle.Pickler):
            def persistent_id(self, obj):
                if isinstance(obj, memoryview):
                    storages[key := str(len(storages))] = obj.tobytes()
                    return "storage", slice, key, "cpu", obj.nbytes // 4

            def reducer_override(self, obj):
                if not isinstance(obj, np.ndarray) or obj.dtype != np.float32:
                    return NotImplemented
                strides = tuple(stride // 4 for stride in obj.strides)
                return divmod, (obj.data, 0, obj.shape, strides, False, {})

        Pickler(file := io.BytesIO(), 2).dump(value)
        # A pickle can only name what can be imported, so two builtins stand in until now.
        data = file.getvalue().replace(b"__builtin__\nslice", b"torch\nFloatStorage")
        data = data.replace(b"__builtin__\ndivmod", b"torch._utils\n_rebuild_tensor_v2")
        with zipfile.ZipFile(tmp_path / name, "w") as archive:
            archive.writestr("archive/data.pkl", data)
            for key, values in storages.items():
                archive.writestr(f"archive/data/{key}", values)

    return save


@pytest.fixture
def quantized_by_numpy():
    """An audit's figures for MXFP4, MXFP8 or NVFP4, from numpy and a table of the elements."""

    def rounded(sizes, dtype):
        """To nearest even. The grid has one more step, past the last value, to show clipping."""
        grid = (
            np.arange(2 ** (ml_dtypes.finfo(dtype).bits - 1), dtype="u1").view(dtype).astype("f8")
        )
        grid = grid[np.isfinite(grid)]
        grid = np.append(grid, 2 * grid[-1] - grid[-2])
        middles = (grid[1:] + grid[:-1]) / 2
        at = np.searchsorted(middles, sizes)
        at += (at % 2 == 1) & (sizes == np.append(middles, np.nan)[at])
        return grid[np.minimum(at, len(grid) - 2)], at == len(grid) - 1

    def figures(values, format):
        rows = np.abs(np.atleast_1d(values).astype("f8"))
        size = 16 if format == "nvfp4" else 32
        rows = rows.reshape(-1, rows.shape[-1])
        blocks = np.pad(rows, ((0, 0), (0, -rows.shape[1] % size))).reshape(-1, size)
        largest = blocks.max(1, keepdims=True)
        element, emax = (E4M3, 8) if format == "mxfp8_e4m3" else (ml_dtypes.float4_e2m1fn, 2)
        if format == "nvfp4":
            factor = float(np.float32(largest.max() / (6 * 448))) or 1.0
            scales = rounded(largest / (6 * factor), E4M3)[0] * factor
        else:
            scales = np.ldexp(1.0, np.maximum(np.frexp(largest)[1] - 1 - emax, -127))
        elements, clipped = rounded(blocks / np.where(scales, scales, np.inf), element)
        after = (elements * scales).astype("f4")
        return {
            "rel_l2": np.linalg.norm(after - blocks) / (np.linalg.norm(blocks) or 1),
            "to_zero": ((after == 0) & (blocks != 0)).sum(),
            "clipped": clipped.sum(),
        }

    return figures
