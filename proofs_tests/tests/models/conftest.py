from types import SimpleNamespace

import pytest

from nncheck.models import inspect_model


@pytest.fixture(autouse=True)
def one_thread(request):
    """On tiny tensors, PyTorch's threads spend many times the work in waiting for each other."""
    if not request.node.get_closest_marker("external"):
        yield
        return
    torch = request.getfixturevalue("torch")
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.fixture
def kit(fw):
    """`model` puts a layer of the test's own, named `layer`, between two sound ones."""

    def model(forward=lambda self, x: x, setup=lambda self: None, **methods):
        def construct(self):
            fw.nn.Module.__init__(self)
            setup(self)

        layer = type(
            "Layer", (fw.nn.Module,), {"__init__": construct, "forward": forward, **methods}
        )

        class Model(fw.nn.Module):
            def __init__(self):
                super().__init__()
                self.first, self.layer, self.last = fw.nn.Linear(4, 4), layer(), fw.nn.Linear(4, 4)

            def forward(self, x):
                return self.last(self.layer(self.first(x)))

        return Model

    def feed(model):
        return model(fw.arange(24.0).reshape(6, 4) / 7)

    def report(*parts, options=None, **methods):
        return inspect_model(model(*parts, **methods), feed, **options or {})

    def faults(*parts, **methods):
        return [(fault.check, fault.path) for fault in report(*parts, **methods).faults]

    return SimpleNamespace(model=model, feed=feed, report=report, faults=faults)
