"""A framework that differs in harmless ways, and has faults behind them."""

import json
from pathlib import Path

import pytest

from nncheck.programs.format import to_json
from nnspec.machine import operations as ops

pytestmark = pytest.mark.slow

WRAPS_BUFFERS = """
register = nn.Module.register_buffer

def wrapping(self, name, tensor, **options):
    is_plain = type(tensor) is Tensor and not tensor.is_fake
    register(self, name, tensor.detach() if is_plain else tensor, **options)

nn.Module.register_buffer = wrapping
"""
LOAD_RETURNS_NONE = """
load = nn.Module.load_state_dict
nn.Module.load_state_dict = lambda *given, **options: load(*given, **options) and None
"""
VALUE_ERROR_FOR_A_SHAPE = """
strictly = nn.Module.load_state_dict

def load_or_value_error(*given, **options):
    try:
        return strictly(*given, **options)
    except RuntimeError as error:
        raise (ValueError if "shape" in str(error) else RuntimeError)(str(error)) from None

nn.Module.load_state_dict = load_or_value_error
"""
HALF_CASTS_INTEGERS = "nn.Module.half = lambda self: self.type(float16)\n"
SECOND_LOAD_IS_LOST = """
each_load = nn.Module.load_state_dict

def load_once(self, state, *given, **options):
    before = {key: t.clone() for key, t in self.state_dict().items() if type(t) is Tensor}
    is_second = vars(self).get("_loaded")
    vars(self)["_loaded"] = True
    result = each_load(self, state, *given, **options)
    if is_second and not options.get("assign"):
        each_load(self, before, strict=False)
    return result

nn.Module.load_state_dict = load_once
"""


def causes():
    return json.loads(Path("report.json").read_text())["causes"]


def with_verdict(clauses, verdict):
    return {id for id, clause in clauses.items() if clause["verdict"] == verdict}


def test_a_wrapped_buffer_differs_and_the_fault_behind_it_is_found(framework, quick):
    framework(WRAPS_BUFFERS + HALF_CASTS_INTEGERS)
    ran, clauses = quick("mine --only to.spares-integers,route.reads-value --level law")
    assert with_verdict(clauses, "fail") == {"to.spares-integers"}
    assert (ran.status, clauses["route.reads-value"]["verdict"]) == (1, "differs")


def test_another_result_or_class_of_error_breaks_no_law_and_hides_no_later_step(framework, quick):
    framework(LOAD_RETURNS_NONE + VALUE_ERROR_FOR_A_SHAPE)
    ran, clauses = quick(
        "mine --only load.wrong-shape,load.reports-keys,load.copies-values --level law"
    )
    assert with_verdict(clauses, "differs") == {"load.wrong-shape", "load.reports-keys"}
    assert (ran.status, clauses["load.copies-values"]["verdict"]) == (0, "pass")
    assert clauses["load.wrong-shape"]["findings"][0]["level"] == "must"
    assert quick("mine --only load.wrong-shape")[0].status == 1  # Lucid's document names the class

    framework(LOAD_RETURNS_NONE + SECOND_LOAD_IS_LOST)
    ran, clauses = quick("mine --only load.copies-values --level law")
    assert (ran.status, clauses["load.copies-values"]["verdict"]) == (1, "fail")


@pytest.mark.parametrize(("level", "status"), [("law", 0), ("must", 0), ("should", 1)])
def test_our_own_decision_fails_only_at_should(framework, quick, level, status):
    framework("nn.Module.train = lambda self, mode=True: self")
    ran, clauses = quick(f"mine --only mode.needs-bool --level {level}")
    assert (ran.status, clauses["mode.needs-bool"]["verdict"]) == (
        status,
        "fail" if status else "differs",
    )
    assert clauses["mode.needs-bool"]["repro"]


def test_a_witness_keeps_its_clause_when_a_smaller_program_has_another(framework, quick):
    framework("""
        def update(self, state, strict=True, assign=False):
            for key, value in state.items():
                setattr(self, key, nn.Parameter(value))

        nn.Module.load_state_dict = update
    """)
    _, clauses = quick("mine --only load.wrong-shape --level law")
    assert clauses["load.wrong-shape"]["verdict"] == "fail"


def test_a_hook_that_skips_its_successor_fails_on_a_backend_with_few_capabilities(quick):
    Path("mine.py").write_text("""
import nnimpl
from types import SimpleNamespace
from nncheck.drivers.support import ForwardError, log, number

class Node(nnimpl.nn.Module):
    def __init__(self):
        super().__init__()
        self._hooks = []

    def __call__(self, x):
        log.append(("forward", self, number(x), 2))
        y = x
        for child in self._modules.values():
            y = child(y)
        y = y * 2
        for hook in self._hooks:
            answer = hook(self, (x,), y)
            y = y if answer is None else answer
        return y

    def register_forward_hook(self, hook):
        self._hooks.append(hook)
        return SimpleNamespace(remove=lambda: hook in self._hooks and self._hooks.remove(hook))

def new_module(): return Node()
def is_module(x): return isinstance(x, Node)
def own_parameters(module): return module._parameters
def own_children(module): return module._modules
def one(): return nnimpl.ones(1)
def call(module, x): return module(x)
def register_forward_hook(module, hook): return module.register_forward_hook(hook)
""")
    ran, clauses = quick("mine.py --only hook.forward --level must")
    assert (ran.status, clauses["hook.forward"]["verdict"]) == (1, "fail")
    assert "skips a hook" in ran.out


def test_a_clause_behind_a_difference_names_it_and_is_no_error(framework, quick):
    framework("nn.Module.register_forward_hook = lambda *given, **options: 1 / 0")
    _, clauses = quick("mine --only hook.prepend")
    assert clauses["hook.prepend"]["verdict"] == "unsupported"
    assert clauses["hook.prepend"]["reason"].startswith("blocked by: Registering a hook")


def test_a_witness_steps_around_another_fault_to_show_its_own(framework, quick):
    framework("""
        assign = nn.Module.__setattr__
        nn.Module.__setattr__ = lambda self, name, value: (
            1 / 0 if isinstance(value, nn.Parameter) else assign(self, name, value)
        )
        nn.Module.zero_grad = lambda self, set_to_none=True: None
    """)
    assert quick("mine --only grad.zero-grad")[1]["grad.zero-grad"]["verdict"] == "fail"


def test_a_run_tries_its_clauses_in_every_state(check):
    _, clauses = check("--only mode.eval --jobs 1")
    assert clauses["mode.eval"]["states"] == [
        "tied",
        "shared",
        "empty",
        "nested",
        "hooked",
        "used before",
    ]


def test_one_fault_under_several_clauses_is_one_cause_and_the_worst_comes_first(framework, quick):
    framework(HALF_CASTS_INTEGERS + "nn.Module.train = lambda self, mode=True: self\n")
    ran, _ = quick(
        "mine --only mode.train,mode.eval,mode.train-override,to.spares-integers --scripts out"
    )
    assert causes()[0]["clauses"][0] == "to.spares-integers"
    assert ran.out.index("Loses data") < ran.out.index("Other differences")
    assert "import mine" not in ran.out
    scripts = sorted(Path("out").iterdir())
    assert len(scripts) == len(causes()) and scripts[0].read_text().endswith(causes()[0]["repro"])
    assert "import mine" in quick("mine --only to.spares-integers --verbose")[0].out


def test_an_object_with_two_handles_differs_once(framework, nnspec):
    framework("""
        load = nn.Module.load_state_dict

        def marking(self, state):
            state._metadata[""]["seen"] = True
            return load(self, state)

        nn.Module.load_state_dict = marking
    """)
    save = ops.StateDict("m0", "c0"), ops.StateDict("m0", "c1", destination="c0")
    program = ops.NewModule("m0"), *save, ops.Load("m0", "c1"), ops.NewModule("m1")
    Path("p.json").write_text(json.dumps(to_json(program)))
    nnspec("replay p.json mine --json found.json")
    findings = json.loads(Path("found.json").read_text())["findings"]
    assert [finding["clause"] for finding in findings] == ["tensor.arguments-unchanged"]


def test_scripts_replace_only_earlier_scripts(framework, nnspec):
    framework()
    Path("out").mkdir()
    Path("out/cause_01_mine.py").write_text("mine")
    ran = nnspec("check mine --only mode.eval --scripts out")
    assert (ran.status, Path("out/cause_01_mine.py").read_text()) == (2, "mine")


STARTS_IN_EVAL_MODE = """
init = nn.Module.__init__

def resting(self):
    init(self)
    vars(self)["training"] = False

nn.Module.__init__ = resting
"""


def test_modules_that_start_in_eval_mode_hide_no_other_fault(framework, check):
    framework(STARTS_IN_EVAL_MODE + HALF_CASTS_INTEGERS)
    _, clauses = check("mine --only route.starts-empty --only to.spares-integers --duration 0.01s")
    assert [clause["verdict"] for clause in clauses.values()] == ["differs", "fail"]
