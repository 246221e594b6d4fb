import json
import os
from pathlib import Path

import pytest

import nnimpl
from nncheck.checkpoints.hub import download

pytestmark = pytest.mark.external
RESNET = "hf://timm/resnet18.a1_in1k"
MINILM = "hf://sentence-transformers/all-MiniLM-L6-v2"
# These download 600 MB.
LARGE = ["hf://distilbert/distilgpt2", "hf://HuggingFaceTB/SmolLM2-135M-Instruct"]


def test_resnet18_has_its_known_counts(nnspec, monkeypatch):
    nnspec(f"audit {RESNET} --to float16 --json half.json")
    half = json.loads(Path("half.json").read_text())
    assert (half["totals"]["to_zero"], half["totals"]["overflow"]) == (6113, 0)
    assert sum(t["to_zero"] for t in half["tensors"] if t["name"].endswith("running_var")) == 8
    assert len(half["untouched"]) == 20
    assert "became zero: 6,113." in nnspec(f"convert {RESNET} out --to float16").out
    # The model is in the cache now, which must be enough.
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    assert "740 overflow" in nnspec(f"audit {RESNET} --to float8_e4m3fn").out


def test_minilm_is_refused_as_bare_float4(nnspec):
    ran = nnspec(f"convert {MINILM} out --to float4_e2m1fn --saturate")
    assert ran.status == 2 and "would become zero" in ran.err and not os.listdir()


@pytest.mark.parametrize("model", [RESNET, *LARGE * bool(os.environ.get("NNSPEC_LARGE_MODELS"))])
def test_real_models_round_trip_bit_for_bit_and_open_in_pytorch(model, nnspec):
    import safetensors.torch
    import torch

    original = download(model)
    nnimpl.save(nnimpl.load(original), "saved")
    assert nnspec(f"convert {original} converted").status == 0
    expected = safetensors.torch.load_file(original)
    for name in ("saved", "converted"):
        found = safetensors.torch.load_file(name)
        os.unlink(name)
        assert found.keys() == expected.keys()
        for key, tensor in expected.items():
            assert (found[key].dtype, found[key].shape) == (tensor.dtype, tensor.shape)
            assert torch.equal(*(t.flatten().view(torch.uint8) for t in (found[key], tensor)))
