import json
import os
import random
import zipfile

import pytest

import nnimpl
from nnimpl.files import CheckpointError
from nnimpl.numbers.dtypes import DTYPES

pytestmark = pytest.mark.external
SHARED_DTYPES = [
    name
    for name in DTYPES
    if not name.startswith(("float4", "float6", "float8_e8")) or name == "float64"
]


@pytest.fixture(autouse=True, scope="module")
def _import_pytorch():
    global safetensors, torch
    import safetensors.torch
    import torch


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


def test_views_keep_their_values_and_outlive_the_file(tmp_path):
    base, phase = torch.arange(4.0).reshape(2, 2), torch.tensor([1 + 2j])
    state = {"a": base, "t": base.T, "one": base[1:, 1], "wide": base[0, 1].expand(3)}
    state |= {"phase": phase, "conj": phase.conj(), "leaf": torch.nn.Parameter(base.clone())}
    state |= {"negated": phase.clone().conj().imag, "empty": torch.ones(0, 3), "scalar": base[1, 1]}
    state["noted"] = torch.ones(1)
    state["noted"].note = "an attribute"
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
        (lambda: torch.ones(1), "it holds a Tensor"),
        (lambda: {"gen": {"w": torch.ones(1)}}, "'gen' holds tensors"),
        (lambda: {"w": torch.ones(1).expand(10**6, 10**6)}, "far more than the file holds"),
        (lambda: {"w": torch.ones(1).to_sparse()}, "sparse"),
        (lambda: {"w": torch.ones(1, device="meta")}, "without values"),
        (lambda: {"x": doubling(60)}, "parts"),
    ],
    ids=range(6),
)
def test_what_is_not_a_state_dict_is_refused(saved, cause, tmp_path):
    torch.save(saved(), tmp_path / "file.pt")
    with pytest.raises(CheckpointError, match=cause):
        nnimpl.load(tmp_path / "file.pt")


@pytest.mark.parametrize("protocol", [1, 2, 3, 4, 5])
@pytest.mark.parametrize("zipped", [True, False])
def test_every_pickle_protocol_is_read(protocol, zipped, tmp_path):
    state = tied_model().state_dict()
    options = {"pickle_protocol": protocol, "_use_new_zipfile_serialization": zipped}
    torch.save(state, tmp_path / "file.pt", **options)
    assert listed(nnimpl.load(tmp_path / "file.pt")) == listed(state)


def test_a_subclass_is_not_read_without_its_attributes(tmp_path, monkeypatch):
    scaled = type("Scaled", (torch.Tensor,), {"__module__": "random"})
    monkeypatch.setattr(random, "Scaled", scaled, raising=False)
    weight = torch.ones(1).as_subclass(scaled)
    weight.scale = 0.5
    torch.save({"w": weight}, tmp_path / "file.pt")
    with pytest.raises(CheckpointError, match="of a subclass"):
        nnimpl.load(tmp_path / "file.pt")


def test_extra_state_may_hold_pytorchs_plain_values(tmp_path):
    extra = {"dtype": torch.bfloat16, "on": torch.device("cuda:1"), "size": torch.Size([2])}
    torch.save({"extra": extra}, tmp_path / "file.pt")
    expected = {"dtype": "torch.bfloat16", "on": "cuda:1", "size": (2,)}
    assert nnimpl.load(tmp_path / "file.pt") == {"extra": expected}


def test_a_file_saved_without_checksums_is_sound(tmp_path):
    torch.serialization.set_crc32_options(False)
    try:
        torch.save({"w": torch.ones(1)}, tmp_path / "file.pt")
    finally:
        torch.serialization.set_crc32_options(True)
    assert listed(nnimpl.load(tmp_path / "file.pt")) == [("w", [1])]


def test_any_view_of_a_shared_storage_has_pytorchs_values(tmp_path):
    chance, base = random.Random(0), torch.arange(4000)
    state = {}
    for n in range(300):
        shape = [chance.randint(0, 5) for _ in range(chance.randint(0, 3))]
        strides = [chance.choice([0, 1, 2, 5, 200]) for _ in shape]
        state[str(n)] = base.as_strided(shape, strides, chance.randint(0, 99))
    torch.save(state, tmp_path / "file.pt")
    assert listed(nnimpl.load(tmp_path / "file.pt")) == listed(state)


def test_diff_sees_a_real_optimizers_step_and_sparse_state(nnspec):
    model = tied_model()
    optimizer = torch.optim.Adam(model.parameters(), lr=0)
    schedule = torch.optim.lr_scheduler.MultiStepLR(optimizer, [5])
    model.eval()(torch.ones(2, 3)).sum().backward()
    for step, name in enumerate("ab", 1):
        optimizer.step()
        parts = {"model": model, "optimizer": optimizer, "schedule": schedule}
        saved = {key: part.state_dict() for key, part in parts.items()}
        torch.save(saved | {"sparse": torch.full((2,), step).to_sparse()}, name)
    torch.save(torch.load("a"), "copy", pickle_protocol=4)
    assert nnspec("diff a copy").status == 0
    ran = nnspec("diff a b")
    assert ran.status == 1 and "optimizer.state.0.step" in ran.out and " sparse." in ran.out
