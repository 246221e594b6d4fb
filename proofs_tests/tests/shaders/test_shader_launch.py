"""The GPU's route through a cast. MLX generates each launch, and the host runs that source."""

import numpy as np
import pytest

import nnimpl

pytestmark = pytest.mark.usefixtures("metal")


@pytest.fixture
def launches(host, build, monkeypatch):
    """Runs each shader on the memory that MLX would bind, and lists the launch and that address."""
    import mlx.core as mx

    from nnmetal import casts

    compiled, seen = casts._compiled, []

    def on_the_host(conversion):
        def call(*, inputs, **options):
            launch = host.launch_of(lambda x: compiled(conversion)(inputs=[x], **options), *inputs)
            words = np.asarray(mx.contiguous(*inputs))
            results = np.array(mx.full(*options["output_shapes"], 0x55, *options["output_dtypes"]))
            build({conversion: launch}).dispatch(conversion, launch.grid[0], words, results)
            seen.append((launch, words.ctypes.data))
            return [mx.array(results)]

        return call

    monkeypatch.setattr(casts, "_compiled", on_the_host)
    return seen


def by_shader(tensor, target):
    from nnimpl.tensors.core import wrap
    from nnmetal import casts

    values = casts.cast(casts.run_shader, tensor._values(), tensor.dtype, target)
    return wrap(tensor._storage.backend, values, target)


@pytest.mark.parametrize(
    ("source", "target"),
    [("float8_e5m2", "float32"), ("bfloat16", "int64"), ("complex64", "float16")],
)
@pytest.mark.parametrize(
    ("view", "space"),
    [
        (lambda x: x[1], "constant"),
        (lambda x: x[1:8], "constant"),
        (lambda x: x[1:9], "device"),
        (lambda x: x[1:].view(30, 10).T, "device"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*imaginary")
def test_a_launch_gives_the_cpus_bits_in_both_address_spaces(
    launches, capfd, source, target, view, space
):
    source, target = getattr(nnimpl, source), getattr(nnimpl, target)
    x = (nnimpl.arange(301) * 1.37 - 9).to(source)
    got, expected = by_shader(view(x.metal()), target), view(x).to(target)
    assert (got.shape, got.numpy().tobytes()) == (expected.shape, expected.numpy().tobytes())
    ((launch, address),) = launches
    assert f"const {space} uint" in launch.source
    assert (launch.grid, launch.threadgroup) == ((got.numel(), 1, 1), (min(got.numel(), 256), 1, 1))
    assert address % (4 if space == "constant" else source.itemsize) == 0
    assert capfd.readouterr().err == ""


def test_nothing_is_launched_for_no_values(launches):
    assert by_shader(nnimpl.zeros(0, 3).metal(), nnimpl.float16).shape == (0, 3)
    assert launches == []
