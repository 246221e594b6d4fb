"""`--to DTYPE`."""

import json
import re
from pathlib import Path

import pytest

from nncheck.errors import CannotRun
from nncheck.models import check_model, inspect_model


def test_a_model_that_survives_gets_its_output_error(fw, kit):
    factory = kit.model()

    def seeded():
        fw.manual_seed(3)
        return factory()

    half, brain = check_model(seeded, kit.feed, to=["fp16", "bf16"]).casts
    x = fw.arange(24.0).reshape(6, 4) / 7
    exact, cast = seeded()(x), seeded().bfloat16()(x.bfloat16()).float()
    error = ((exact - cast) ** 2).sum().sqrt() / (exact**2).sum().sqrt()
    assert brain.output.error == pytest.approx(error.item(), rel=1e-3)
    assert half.survives and 0 < half.output.error < brain.output.error


def test_an_overflow_is_named_where_it_begins(kit):
    report = kit.report(
        lambda self, x: (x * x + 1) * 60000, options={"to": ["float16", "bfloat16"]}
    )
    (fault,) = report.faults
    assert (fault.check, fault.path) == ("to-float16", "layer") and "65,504" in fault.problem
    assert [cast.survives for cast in report.casts] == [False, True]
    assert json.loads(json.dumps(report.document(), allow_nan=False))["casts"][0]["output"]


def test_a_float32_constant_makes_the_next_layer_raise(fw, kit):
    report = kit.report(lambda self, x: x + fw.ones(4), options={"to": "bfloat16"})
    (fault,) = report.faults
    assert fault.path == "last" and fault.problem.startswith("raises")
    assert report.casts[0].output is None


def test_the_buffer_whose_rounding_matters_comes_first(fw, kit):
    def setup(self):
        self.register_buffer("gain", fw.tensor([1.001]))
        self.register_buffer("exact", fw.tensor([0.5]))
        self.register_buffer("offset", fw.tensor([1001.0]))

    report = kit.report(
        lambda s, x: x * s.gain * s.exact + (s.offset - 1000), setup, options={"to": "bfloat16"}
    )
    assert [buffer.path for buffer in report.casts[0].buffers] == ["layer.offset", "layer.gain"]
    assert [fault.path for fault in report.faults] == ["layer.offset"]


def test_rotary_frequencies_do_not_survive_bfloat16(torch):
    class Rotary(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("inv_freq", 1e4 ** -torch.linspace(0, 1, 16), persistent=False)

        def forward(self, positions):
            return (positions[:, None] * self.inv_freq.float()).cos()

    report = inspect_model(Rotary, lambda model: model(torch.arange(2048)), to="bfloat16")
    assert [fault.path for fault in report.faults] == ["inv_freq"]
    assert report.casts[0].buffers[0].largest > 0.5


def test_an_error_beyond_rtol_is_named_where_it_begins(kit):
    def forward(self, x):
        return (x + 300) - 300

    assert kit.faults(forward, options={"to": "bfloat16"}) == [("to-bfloat16", "layer")]
    assert kit.faults(forward, options={"to": "bfloat16", "rtol": 10}) == []


def test_a_mask_may_become_minus_infinity(fw, kit):
    def setup(self):
        self.register_buffer("mask", fw.tensor([0, 0, 0, -1e9]))

    assert kit.faults(lambda s, x: (x + s.mask).softmax(-1), setup, options={"to": "float16"}) == []


@pytest.mark.parametrize(
    "options, cause",
    [
        ({"to": "float16", "run": None}, "needs --run"),
        ({"to": "int8"}, "floating"),
        ({"to": "tf32"}, "real floating dtype"),
        ({"to": "float16", "rtol": float("nan")}, "--rtol"),
        ({"to": "float16", "run": lambda model: "text"}, "no tensor"),
        ({"key": "ema"}, "needs --checkpoint"),
    ],
)
def test_a_question_that_cannot_be_answered_is_refused(options, cause):
    import nnimpl

    options = {"run": lambda model: model(nnimpl.ones(1))} | options
    with pytest.raises(CannotRun, match=cause):
        inspect_model(lambda: nnimpl.nn.Linear(1, 1), **options)


def test_the_command_casts_the_weights_of_its_checkpoint(nnspec, monkeypatch):
    import sys

    import nnimpl

    monkeypatch.setattr(sys, "path", sys.path.copy())
    Path("wide.py").write_text(
        "import nnimpl\n"
        "def build(): return nnimpl.nn.Linear(2, 1, bias=False)\n"
        "def feed(model): return model(nnimpl.ones(2))\n"
    )
    nnimpl.save({"weight": nnimpl.full((1, 2), 40000.0)}, "big.safetensors")
    line = "check-model wide.py:build --run wide.py:feed --to float16"
    ran = nnspec(f"{line} --checkpoint big.safetensors --json out.json")
    assert ran.status == 1 and "they reach 80,000" in ran.out
    assert json.loads(Path("out.json").read_text())["checkpoint"]["fits"]


def test_flan_t5_overflows_float16_in_a_feed_forward_layer(torch):
    from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

    from nncheck.models.instances import Subject
    from nncheck.models.precision import survival
    from nncheck.models.tensors import driver_for

    name = "google/flan-t5-small"
    tokenizer = AutoTokenizer.from_pretrained(name)
    text = tokenizer("Translate to German: The house is wonderful.", return_tensors="pt")
    answer = tokenizer("Das Haus ist wunderbar.", return_tensors="pt").input_ids

    def factory():
        return AutoModelForSeq2SeqLM.from_pretrained(name, dtype=torch.float32)

    # Only this question, since the other checks would take a minute on 77 million weights.
    driver = driver_for(torch.nn.Module())
    subject = Subject(driver, factory, frozenset(), lambda m: m(**text, labels=answer).logits)
    result, [(path, problem)] = survival(subject, factory, "float16", 0.05)
    assert not result.survives and "overflows" in problem
    assert re.fullmatch(r"(en|de)coder\.block\.\d\.layer\.\d(\.DenseReluDense\.wo)?", path)
