import json
import os
import sys
import zipfile

import pytest
import safetensors.torch
import torch

import nnimpl
from nnimpl.files import CheckpointError, pytorch
from nnimpl.numbers.dtypes import DTYPES

SHARED_DTYPES = [name for name in DTYPES if hasattr(torch, name) and name != "float8_e8m0fnu"]


def tied_model():
    model = torch.nn.Sequential(
        torch.nn.Linear(3, 3), torch.nn.BatchNorm1d(3), torch.nn.Linear(3, 3)
    )
    model[2].weight = model[0].weight
    return model


def listed(state):
    return [(key, value.tolist()) for key, value in state.items()]


def raw(tensor):
    return tensor.flatten().view(torch.uint8).numpy().tobytes()


@pytest.mark.parametrize("name", SHARED_DTYPES)
def test_bits_pass_to_pytorch_and_back(name, tmp_path, random_tensor, contents):
    state = {"w": random_tensor(DTYPES[name], (3, 5))}
    nnimpl.save(state, tmp_path / "ours")
    theirs = safetensors.torch.load_file(tmp_path / "ours")
    if name == "complex128":
        theirs["w"] = torch.view_as_complex(theirs["w"])
    else:
        safetensors.torch.save_file(theirs, tmp_path / "theirs")
        assert contents(nnimpl.load(tmp_path / "theirs")) == contents(state)
    assert (theirs["w"].dtype, raw(theirs["w"])) == (getattr(torch, name), contents(state)[0][3])
    torch.save(theirs, tmp_path / "theirs.pt")
    assert contents(nnimpl.load(tmp_path / "theirs.pt")) == contents(state)


def test_float4_is_packed_as_pytorch_packs_it(tmp_path):
    pairs = {"w": torch.tensor([[0x21, 0xF7]], dtype=torch.uint8).view(torch.float4_e2m1fn_x2)}
    torch.save(pairs, tmp_path / "theirs.pt")
    loaded = nnimpl.load(tmp_path / "theirs.pt")
    assert loaded["w"].float().tolist() == [[0.5, 1, 6, -6]]
    nnimpl.save(loaded, tmp_path / "ours")
    assert raw(safetensors.torch.load_file(tmp_path / "ours")["w"]) == b"\x21\xf7"


def test_ties_pass_both_ways_through_the_librarys_model_functions(tmp_path):
    model, fresh = tied_model(), tied_model()
    safetensors.torch.save_model(model, tmp_path / "theirs")
    loaded = nnimpl.load(tmp_path / "theirs")
    assert loaded["2.weight"] is loaded["0.weight"]
    nnimpl.save(loaded, tmp_path / "ours")
    safetensors.torch.load_model(fresh, tmp_path / "ours", strict=True)
    assert listed(fresh.state_dict()) == listed(model.state_dict())


@pytest.mark.parametrize("wrapper", [None, "state_dict", "model", "model_state_dict"])
@pytest.mark.parametrize("zipped", [True, False])
def test_weights_load_from_under_a_wrapper_key(wrapper, zipped, tmp_path):
    state = tied_model().state_dict()
    saved = {"epoch": 3, "optimizer": {"m": torch.ones(1)}, wrapper: state} if wrapper else state
    torch.save(saved, tmp_path / "file.pth", _use_new_zipfile_serialization=zipped)
    loaded = nnimpl.load(tmp_path / "file.pth")
    assert listed(loaded) == listed(state) and loaded._metadata == state._metadata
    assert loaded["2.weight"] is loaded["0.weight"]


def test_views_keep_their_values_and_outlive_the_file(tmp_path, monkeypatch):
    monkeypatch.setattr(pytorch, "_REMAP_AFTER", 10)
    base, phase = torch.arange(4.0).reshape(2, 2), torch.tensor([1 + 2j])
    state = {"a": base, "t": base.T, "one": base[1:, 1], "wide": base[0, 1].expand(3)}
    state |= {"phase": phase, "conj": phase.conj(), "leaf": torch.nn.Parameter(base.clone())}
    torch.save(state, tmp_path / "file.bin")
    loaded = nnimpl.load(tmp_path / "file.bin")
    os.truncate(tmp_path / "file.bin", 0)
    assert listed(loaded) == listed(state)


def test_a_recompressed_archive_and_sharded_bins_load(tmp_path):
    state = {"w": torch.zeros(1000)}
    torch.save(state, tmp_path / "plain")
    with (
        zipfile.ZipFile(tmp_path / "plain") as plain,
        zipfile.ZipFile(tmp_path / "shard.bin", "w", zipfile.ZIP_DEFLATED) as packed,
    ):
        for name in plain.namelist():
            packed.writestr(name, plain.read(name))
    (tmp_path / "pytorch_model.bin.index.json").write_text(
        json.dumps({"weight_map": {"w": "shard.bin"}})
    )
    assert listed(nnimpl.load(tmp_path)) == listed(state)


def test_a_pickle_never_runs_its_code(tmp_path, monkeypatch):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    monkeypatch.setenv("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD", "1")
    torch.save({"w": MakesAFolder()}, tmp_path / "file.pt")
    with pytest.raises(CheckpointError, match=r"mkdir.*could run code"):
        nnimpl.load(tmp_path / "file.pt")
    assert not (tmp_path / "made").exists()


def doubling(levels):
    nest = [0]
    for _ in range(levels):
        nest = [nest, nest]
    return nest


@pytest.mark.parametrize(
    "saved, cause",
    [
        (torch.ones(1), "it holds a Tensor"),
        ({"net": {"w": torch.ones(1)}}, "'net' holds tensors"),
        ({"w": torch.ones(1).expand(10**6, 10**6)}, "far more than the file holds"),
        ({"w": torch.ones(1).to_sparse()}, "sparse"),
        ({"w": torch.ones(1, device="meta")}, "without values"),
        ({"x": doubling(60)}, "parts"),
    ],
    ids=range(6),
)
def test_what_is_not_a_state_dict_is_refused(saved, cause, tmp_path):
    torch.save(saved, tmp_path / "file.pt")
    with pytest.raises(CheckpointError, match=cause):
        nnimpl.load(tmp_path / "file.pt")


def test_without_pytorch_the_error_says_what_to_install(tmp_path, monkeypatch):
    torch.save({}, tmp_path / "file.pt")
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(CheckpointError, match=r"nnspec\[torch\]"):
        nnimpl.load(tmp_path / "file.pt")
