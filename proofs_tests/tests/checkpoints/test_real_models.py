import json
import os
import shutil
import tracemalloc
from pathlib import Path

import pytest

import nnimpl
from nncheck.checkpoints.hub import Repository

pytestmark = pytest.mark.external
RESNET = "hf://timm/resnet18.a1_in1k"
MINILM = "hf://sentence-transformers/all-MiniLM-L6-v2"
DISTILGPT2 = "hf://distilbert/distilgpt2"
LARGE = [DISTILGPT2, "hf://HuggingFaceTB/SmolLM2-135M-Instruct"]


def test_resnet18_has_its_known_counts(nnspec, monkeypatch):
    nnspec(f"audit {RESNET} --to float16 --json half.json")
    half = json.loads(Path("half.json").read_text())
    assert (half["totals"]["to_zero"], half["totals"]["overflow"]) == (6113, 0)
    assert sum(t["to_zero"] for t in half["tensors"] if t["name"].endswith("running_var")) == 8
    assert len(half["untouched"]) == 20
    assert "became zero: 6,113." in nnspec(f"convert {RESNET} out.safetensors --to float16").out
    # The model is in the cache now, which must be enough.
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    assert "740 values overflow" in nnspec(f"audit {RESNET} --to float8_e4m3fn").out


def test_minilm_is_refused_as_bare_float4(nnspec):
    ran = nnspec(f"convert {MINILM} out --to float4_e2m1fn --saturate")
    assert ran.status == 2 and "would become zero" in ran.err and not os.listdir()


@pytest.mark.parametrize("model", [RESNET, *LARGE * bool(os.environ.get("NNSPEC_LARGE_MODELS"))])
def test_real_models_round_trip_bit_for_bit_and_open_in_pytorch(model, nnspec):
    import safetensors.torch
    import torch

    original = Repository(model).checkpoint()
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


def dtypes(model):
    return {str(parameter.dtype) for parameter in model.parameters()}


@pytest.mark.parametrize(
    "name, kind, reader",
    [
        ("distilbert/distilgpt2", "AutoModelForCausalLM", "AutoTokenizer"),
        ("openai/whisper-tiny", "AutoModelForSpeechSeq2Seq", "AutoProcessor"),
    ],
)
def test_a_converted_model_loads_in_bfloat16_with_no_further_step(
    name, kind, reader, nnspec, torch
):
    import transformers

    assert nnspec(f"convert hf://{name} ./out --to bfloat16").status == 0
    load = getattr(transformers, kind).from_pretrained
    model, info = load("./out", output_loading_info=True)
    assert dtypes(model) == {"torch.bfloat16"} and not info["missing_keys"]
    expected = load(name).bfloat16().state_dict()
    assert all(torch.equal(value, expected[key]) for key, value in model.state_dict().items())
    assert getattr(transformers, reader).from_pretrained("./out")(text="Hello")["input_ids"]
    shutil.rmtree("out")


@pytest.mark.parametrize("task", ["CAUSAL_LM", None])
def test_the_calls_printed_for_a_lora_adapter_load_it_in_bfloat16(task, nnspec, torch):
    import peft
    import transformers

    load = transformers.AutoModelForCausalLM.from_pretrained
    config = peft.LoraConfig(task_type=task, fan_in_fan_out=True, init_lora_weights=False)
    trained = peft.get_peft_model(load("distilbert/distilgpt2"), config)
    trained.save_pretrained("lora")
    assert {tensor.dtype for tensor in nnimpl.load("lora").values()} == {nnimpl.float32}
    printed = nnspec("convert lora out --to bfloat16").out.splitlines()
    calls = [line.strip() for line in printed if "from_pretrained" in line]
    assert len(calls) == 2

    def adapter(model):
        return [value for name, value in model.named_parameters() if "lora_" in name]

    for call in calls:
        model = eval(call, {"peft": peft, "transformers": transformers})
        assert dtypes(model) == {"torch.bfloat16"}
        for original, loaded in zip(adapter(trained), adapter(model), strict=True):
            assert torch.equal(loaded, original.bfloat16())


def test_an_adapter_loads_in_the_dtype_of_the_base_that_it_names(nnspec, torch):
    import peft
    from transformers import AutoModelForCausalLM, GPT2Config, GPT2LMHeadModel

    GPT2LMHeadModel(GPT2Config(n_embd=8, n_layer=1, n_head=2)).save_pretrained("float32")
    assert nnspec("convert float32 bfloat16 --to bfloat16").status == 0
    for base in ("float32", "bfloat16"):
        config = peft.LoraConfig(task_type="CAUSAL_LM", fan_in_fan_out=True)
        peft.get_peft_model(AutoModelForCausalLM.from_pretrained(base), config).save_pretrained("a")
        assert nnspec("convert a out --to bfloat16 --force").status == 0
        assert dtypes(AutoModelForCausalLM.from_pretrained("out")) == {f"torch.{base}"}
        widened = peft.AutoPeftModelForCausalLM.from_pretrained("./out")
        assert dtypes(widened) == {f"torch.{base}", "torch.float32"}


def test_a_real_optimizer_state_converts(nnspec, torch):
    model = torch.nn.Linear(2, 2)
    optimizer = torch.optim.AdamW(model.parameters())
    model(torch.ones(2)).sum().backward()
    optimizer.step()
    torch.save(optimizer.state_dict(), "optimizer.pt")
    assert nnspec("convert optimizer.pt out --to bf16").status == 0
    state = nnimpl.load("out")
    assert [state[f"state.1.{k}"].dtype.name for k in ("step", "exp_avg")] == [
        "float32",
        "bfloat16",
    ]


def test_distilgpt2_in_block_formats_streams_and_matches_numpy(nnspec, quantized_by_numpy):
    import safetensors

    path = Repository(DISTILGPT2).checkpoint()
    tracemalloc.start()
    try:
        ran = nnspec(f"audit {DISTILGPT2} --to mxfp4 --to nvfp4 --to mxfp8 --json report.json")
        # Its largest tensor has 154 MB.
        assert ran.status == 0 and tracemalloc.get_traced_memory()[1] < 80e6
    finally:
        tracemalloc.stop()
    with safetensors.safe_open(path, "np") as file:
        for target in json.loads(Path("report.json").read_text())["targets"]:
            assert len(target["tensors"]) == len(file.keys())
            for tensor in target["tensors"]:
                expected = quantized_by_numpy(file.get_tensor(tensor["name"]), target["to"])
                found = {key: tensor[key] for key in expected}
                assert found == pytest.approx(expected, abs=1e-7), (target["to"], tensor["name"])
