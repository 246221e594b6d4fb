import json
import sys
from pathlib import Path
from textwrap import dedent

import pytest

TIED = """
    model = nn.Module()
    model.embed = nn.Parameter(torch.tensor([1.0, 2.0]))
    model.head = model.embed
    model.load_state_dict(model.state_dict(), assign=True)
    model.head is model.embed
"""
FAULTY = """
import nnimpl
from nnimpl import *

__getattr__ = lambda name: getattr(nnimpl, name)
"""


@pytest.fixture
def trace(nnspec):
    """The first line of the code is line 3 of its file."""

    def run(code, arguments=""):
        Path("file.py").write_text("import torch\nfrom torch import nn" + dedent(code), "utf-8")
        ran = nnspec(f"trace file.py --json trace.json {arguments}")
        assert Path("trace.json").exists(), ran.err
        report = json.loads(Path("trace.json").read_text())
        return ran, {row["line"]: row for row in report["lines"]}, report["ending"]

    return run


def marks(lines):
    return [[cell["mark"] for cell in row["backends"]] for row in lines.values()]


def test_a_line_shows_its_result_its_changes_and_its_clauses(trace):
    ran, lines, ending = trace(TIED)
    assert (ran.status, ending) == (0, None)
    assert lines[4]["changes"] == ["+ model.embed: parameter, Parameter([1.0, 2.0], float32)"]
    assert "~ model.head: parameter, the same object as model.embed" in lines[6]["changes"]
    assert "load.keeps-ties" in lines[6]["clauses"]
    assert lines[7]["result"] == "gives True"
    assert "nnspec law 7" in ran.out and "Evidence" in ran.out


@pytest.mark.slow
def test_a_backend_that_breaks_a_rule_is_marked_in_the_files_own_names(trace, nnspec):
    Path("faulty.py").write_text(FAULTY + "nnimpl.nn.Module.eval = lambda self: self\n")
    code = "\nnet = nn.Module()\nnet.eval()\nnet.train()"
    ran, lines, _ = trace(code, "numpy faulty --save program.json")
    assert ran.status == 1
    assert marks(lines) == [["ok", "ok"], ["ok", "fail"], ["ok", "ok"]]  # it goes on past a mode
    assert "net training   expected False   got True" in ran.out
    assert nnspec("replay program.json").status == 0
    assert nnspec("replay program.json faulty").status == 1


@pytest.mark.slow
def test_a_crash_is_an_error_at_its_line(trace):
    Path("dying.py").write_text(
        FAULTY + "import os\nnnimpl.nn.Module.eval = lambda s: os._exit(3)\n"
    )
    ran, lines, _ = trace("\nnet = nn.Module()\nnet.eval()\nnet.train()", "dying")
    assert (ran.status, marks(lines)) == (1, [["ok"], ["error"], ["-"]])


@pytest.mark.external
def test_one_command_says_what_assign_does_to_a_tie_in_pytorch_and_how_we_know(trace):
    ran, lines, _ = trace(TIED, "torch")
    assert ran.status == 1
    (finding,) = [f for f in lines[6]["backends"][0]["findings"] if f["verdict"] == "fail"]
    assert finding["clause"] == "load.keeps-ties"
    assert finding["detail"] == "model.head should be model.embed"
    assert "keep_vars=True" in finding["documented"]
    assert "nnspec law 7" in ran.out and "Evidence" in ran.out


@pytest.mark.external
def test_a_backends_own_choice_is_no_fault(trace):
    ran, lines, _ = trace("\nm = nn.Linear(1, 1)\nm.weight = 3", "numpy torch")
    assert (ran.status, marks(lines)[-1]) == (0, ["ok", "choice"])
    assert "raises TypeError, by its profile (guards_registered_names" in ran.out


def test_the_profile_decides_and_an_error_can_be_caught(trace):
    code = """
        m = nn.Linear(1, 1)
        try:
            m.weight = 3
        except TypeError:
            print("refused")
    """
    assert trace(code)[1][5]["changes"] == ["~ m.weight: attribute, 3"]
    ran, lines, _ = trace(code, "--profile torch")
    assert (ran.status, lines[5]["result"], lines[7]["printed"]) == (
        0,
        "raises TypeError",
        "refused\n",
    )


def test_subclasses_containers_loops_and_print_are_plain_python(trace):
    ran, lines, ending = trace(
        """
        class Net(nn.Module):
            width = 1
            def __init__(self, depth):
                super().__init__()
                self.width, self.name, self.plain = 2, "net", [nn.ReLU()]
                self.layers = nn.ModuleList(nn.Linear(2, 2, bias=False) for _ in range(depth))
                self.heads = nn.ModuleDict({"a": nn.Sequential(nn.LayerNorm(2), nn.ReLU())})
            def forward(self, x):
                return torch.nn.functional.relu(x @ x)
        net = Net(2).half()
        for name, p in net.named_parameters():
            print(name, p.dtype)
        net.apply(lambda m: isinstance(m, nn.Linear) and nn.init.ones_(m.weight))
        assert net.layers[-1].weight.tolist() == [[1, 1], [1, 1]] and net.name == "net"
        sd = {k: v.clone() for k, v in net.state_dict().items() if "heads" not in k}
        print(*net.load_state_dict(sd, strict=False).missing_keys)
        """,
        "numpy",
    )
    assert (ran.status, ending) == (0, None), ran.out
    assert lines[14]["printed"].split("\n")[1:3] == [
        "layers.1.weight torch.float16",
        "heads.a.0.weight torch.float16",
    ]
    assert lines[18]["printed"] == "heads.a.0.bias heads.a.0.weight\n"


def test_a_cast_reads_big_endian_and_complex_arrays(trace):
    ran, _, ending = trace("""
        import nnimpl, numpy as np
        assert nnimpl.cast(np.array([1.5], ">f4"), "float16").tolist() == [1.5]
        assert nnimpl.cast(np.array([1.5, 2j], "complex64"), "complex128").tolist() == [1.5, 2j]
    """)
    assert (ran.status, ending) == (0, None), ran.out


def test_an_object_that_leaves_the_tree_can_still_be_used(trace):
    _, lines, ending = trace("""
        m = nn.BatchNorm1d(1)
        old = m.running_var
        m.half()
        sd = m.state_dict()
        sd["moved"] = sd.pop("running_mean")
        other = nn.Module()
        other.register_buffer("kept", old)
    """)
    assert ending is None
    assert lines[9]["changes"] == ["+ other.kept: buffer, tensor([1.0], float32)"]
    assert "- sd['running_mean']" in lines[7]["changes"]


def test_a_hook_that_only_looks_is_called_as_the_spec_says(trace):
    _, lines, ending = trace("""
        class Twice(nn.Module):
            def forward(self, x):
                return x * 2
        m = nn.Sequential(Twice(), Twice())
        m.register_forward_hook(lambda m, args, y: print("last", y.item()))
        m[0].register_forward_hook(lambda m, args, y: print("first", y.item()))
        m(torch.ones(1))
    """)
    assert (ending, lines[9]["printed"]) == (None, "first 2.0\nlast 4.0\n")


TWICE = "class T(nn.Module):\n    def forward(self, x):\n        return x * 2\nt = T()\n"


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        ("m.weight + 1", "arithmetic"),
        ("m(torch.ones(1))", "arithmetic"),
        ("torch.matmul(m.weight, m.weight)", "torch.matmul"),
        ("m.weight[0]", "indexing"),
        ("m.cuda()", "`Module.cuda`"),
        ("m.to('cuda')", "the device 'cuda'"),
        ("m.half(3)", "arguments"),
        ("torch.ones(1, pin_memory=True)", "this form of the call"),
        ("m.weight.copy_(torch.ones(1, 1))", "outside `no_grad`"),
        ("m.weight.data = torch.ones(1, 1)", "assigning to `data`"),
        ("m.weight.detach().view(-1).zero_()", "but for reading it"),
        ("m._hidden = m.weight", "an awkward name"),
        ("m.half().weight.item() > 0", "leaves open"),
        ("nn.Parameter(m.weight.detach())", "storage of a tensor that is in use"),
        ("t = torch.ones(1); nn.Parameter(t); t.zero_()", "a Parameter was made from"),
        ("type('A', (nn.Module,), {'train': lambda s: s})()", "its own `train`"),
        ("import copy; m.sizes = [1]; copy.deepcopy(m)", "nor a constant"),
        ("import paddle", "the names of paddle"),
        ("torch.load('weights.pt')", "has not saved"),
        ("while True: m.eval()", "2000 operations"),
        (TWICE + "t.register_forward_hook(lambda m, a, y: y); t(torch.ones(1))", "returns a value"),
        (TWICE + "t.register_forward_hook(lambda m, a, y: 1 / 0); t(torch.ones(1))", "raises"),
        (
            TWICE + "t.register_forward_hook(lambda *a: m.eval() and None); t(torch.ones(1))",
            "changes",
        ),
        (TWICE.replace("2", "3") + "t(torch.ones(1))", "arithmetic"),
    ],
)
def test_what_the_spec_leaves_out_stops_the_trace_at_its_line(trace, code, reason):
    ran, _, ending = trace(f"\nm = nn.Linear(1, 1)\n{code}\nprint('not reached')")
    assert (ran.status, ending["kind"]) == (2, "unspecified")
    assert ending["line"] == 4 + code.count("\n") and reason in ending["text"]
    assert "prints not reached" not in ran.out


def test_no_handler_goes_on_past_a_stop(trace):
    ran, lines, ending = trace("""
        m = nn.Linear(1, 1)
        try:
            m.weight + 1
        except:
            print("caught")
        m.eval()
    """)
    assert (ran.status, ending["line"], max(lines)) == (2, 5, 5)


@pytest.mark.parametrize(
    ("code", "status", "kind"),
    [
        ("m.nothing", 0, "raises"),
        ("m.nothing\nm.eval()", 2, "raises"),
        ("assert m.training is False", 2, "error"),
        ("undefined", 2, "error"),
    ],
)
def test_a_file_that_ends_early_has_no_pass(trace, code, status, kind):
    ran, _, ending = trace(f"\nm = nn.Module()\n{code}")
    assert (ran.status, ending["kind"], ending["line"]) == (status, kind, 4)


def test_saving_leaves_a_file_of_that_name_alone(trace):
    Path("model.pt").write_bytes(b"precious")
    code = "\ntorch.save(nn.Linear(1, 1).state_dict(), 'model.pt')\nlist(torch.load('model.pt'))"
    assert trace(code)[1][4]["result"] == "gives ['weight', 'bias']"
    assert Path("model.pt").read_bytes() == b"precious"


def test_lucids_names_and_a_file_beside_it_reach_the_spec_and_are_forgotten(trace):
    before = sys.modules["nnimpl"]
    Path("nets.py").write_text("import lucid.nn as nn\n\ndef make():\n    return nn.Linear(1, 1)\n")
    for _ in range(2):
        assert "register.linear-slots" in trace("\nimport nets\nm = nets.make()")[1][4]["clauses"]
    assert sys.modules["nnimpl"] is before and not {"nets", "lucid"} & sys.modules.keys()


@pytest.mark.parametrize(
    "data",
    [
        "\ufeffimport torch\r\nm = torch.nn.Module()\r\nm.größe = 1".encode(),
        "# coding: latin-1\nimport torch; m = torch.nn.Module()\nm.größe = 1\n".encode("latin-1"),
    ],
)
def test_a_file_is_read_as_python_reads_it(nnspec, data):
    Path("my file.py").write_bytes(data)
    ran = nnspec("trace", "my file.py")
    assert ran.status == 0 and "   3  m.größe = 1" in ran.out


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "does nothing"),
        (b"def (", "is not Python"),
        (b"return", "is not Python"),
        (b"\xff\x00\x01", "is not Python"),
        ("import torch".encode("utf-16"), "UTF-16"),
        (b"#" * 2**21, "larger than 1 MiB"),
        (None, "No such file"),
    ],
    ids=range(7),
)
def test_a_bad_file_is_refused_with_its_cause(nnspec, data, cause):
    if data is not None:
        Path("file.py").write_bytes(data)
    ran = nnspec("trace file.py")
    assert ran.status == 2 and cause in ran.err and "Traceback" not in ran.err


def test_the_files_text_stays_text_and_the_file_is_never_a_report(trace, nnspec):
    ran, _, _ = trace("\nm = nn.Module()\nprint('\\x1b[2J[bold]x')")
    assert "prints \\x1b[2J[bold]x" in ran.out
    assert "part of the input" in nnspec("trace file.py --save file.py").err
