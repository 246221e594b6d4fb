import json
import os
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace

import huggingface_hub
import pytest
import safetensors.torch
import torch

import nnimpl
from nncheck.checkpoints.locations import download

RESNET = "hf://timm/resnet18.a1_in1k"
LARGE = pytest.mark.skipif(
    not os.environ.get("NNSPEC_LARGE_MODELS"), reason="downloads 300 MB; set NNSPEC_LARGE_MODELS=1"
)


@pytest.fixture
def fetched(tmp_path, monkeypatch, write):
    """Stands a folder in for the hub, and lists what is asked of it."""
    remote, cache, asked = tmp_path / "remote", tmp_path / "snapshots" / "c0ffee", []
    write("remote", {"a": [1], "b": [2]}, shard_size=4)
    (remote / "vae").mkdir()
    write("remote/vae/weights.safetensors", {"v": [1]})
    (remote / "onnx").mkdir()
    for name in ("pytorch_model.bin", "onnx/model.onnx", "config.json"):
        (remote / name).touch()

    def model_info(model, revision):
        if model != "owner/model":
            raise OSError("404 Client Error.\n\nRepository Not Found")
        names = [str(path.relative_to(remote)) for path in remote.rglob("*.*")]
        return SimpleNamespace(siblings=[SimpleNamespace(rfilename=name) for name in names])

    def hf_hub_download(model, name, revision):
        asked.append((name, revision))
        (cache / name).parent.mkdir(parents=True, exist_ok=True)
        return shutil.copy(remote / name, cache / name)

    stand_in = SimpleNamespace(
        model_info=model_info, hf_hub_download=hf_hub_download, is_offline_mode=lambda: False
    )
    monkeypatch.setitem(sys.modules, "huggingface_hub", stand_in)
    return asked


def test_only_the_index_and_its_shards_are_fetched_from_one_commit(nnspec, fetched):
    assert nnspec("diff hf://owner/model@v2 remote").status == 0
    assert fetched == [
        ("model.safetensors.index.json", "v2"),
        ("model-00001-of-00002.safetensors", "c0ffee"),
        ("model-00002-of-00002.safetensors", "c0ffee"),
    ]


@pytest.mark.parametrize("path", ["vae", "vae/", "vae/weights.safetensors"])
def test_a_path_picks_a_folder_or_a_file_of_the_model(path, nnspec, fetched):
    assert nnspec(f"diff hf://owner/model/{path} remote/vae").status == 0
    assert fetched == [("vae/weights.safetensors", None)]


@pytest.mark.parametrize(
    "location, cause",
    [("owner/other", "Not Found"), ("owner/model/x", "has no x"), ("owner/model/onnx", "no .safe")],
)
def test_what_the_hub_lacks_gets_one_line(location, cause, nnspec, fetched):
    result = nnspec(f"audit hf://{location} --to float16")
    assert (result.status, result.err.count("\n"), fetched) == (2, 1, [])
    assert cause in result.err


def test_without_the_extra_the_error_says_what_to_install(nnspec, monkeypatch):
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    assert "nnspec[hub]" in nnspec("audit hf://owner/model --to float16").err


def test_resnet18_has_its_known_counts(nnspec, monkeypatch):
    nnspec(f"audit {RESNET} --to float16 --json half.json")
    half = json.loads(Path("half.json").read_text())
    assert (half["totals"]["to_zero"], half["totals"]["overflow"]) == (6113, 0)
    assert sum(t["to_zero"] for t in half["tensors"] if t["name"].endswith("running_var")) == 8
    assert len(half["untouched"]) == 20
    # The model is in the cache now, which must be enough.
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    assert "740 overflow" in nnspec(f"audit {RESNET} --to float8_e4m3fn").out


@pytest.mark.parametrize(
    "model",
    [
        RESNET,
        pytest.param("hf://distilbert/distilgpt2", marks=LARGE),
        pytest.param("hf://HuggingFaceTB/SmolLM2-135M-Instruct", marks=LARGE),
    ],
)
def test_real_models_round_trip_bit_for_bit_and_open_in_pytorch(model, nnspec):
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
