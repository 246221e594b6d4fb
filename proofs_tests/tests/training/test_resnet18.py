"""The example's ResNet-18, with the real timm/resnet18.a1_in1k weights."""

import runpy
from pathlib import Path

import numpy as np
import pytest

import nnimpl

pytestmark = pytest.mark.external
BENCHMARKS = Path(__file__).parents[2] / "benchmarks"


@pytest.fixture(scope="module")
def models():
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(BENCHMARKS)
        return runpy.run_path(str(BENCHMARKS / "models.py"))


def test_the_logits_are_pytorchs(models, device, torch):
    images = np.random.default_rng(0).standard_normal((2, 3, 224, 224), np.float32)
    model = models["EXAMPLE"]["pretrained"](device)
    with nnimpl.no_grad():
        logits = model(nnimpl.tensor(images, device=device))
    expected = models["torch_resnet18"]()(torch.from_numpy(images)).numpy()
    assert {str(slot.device) for slot in [logits, *model.state_dict().values()]} == {device}
    assert expected.std() > 0.5
    np.testing.assert_allclose(logits.numpy(), expected, rtol=0, atol=1e-4, strict=True)


def test_the_example_runs(models, capsys):
    models["EXAMPLE"]["main"]()
    assert "11,689,512 parameters on cpu" in capsys.readouterr().out
