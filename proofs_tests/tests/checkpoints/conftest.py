import io
import pickle
import zipfile

import numpy as np
import pytest

import nnimpl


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
