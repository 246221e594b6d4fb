"""The spec's answers, against values written out from the sources and from known failures."""

import ast
import copy
import sys
from pathlib import Path

import pytest

import nnspec
from nncheck.programs.tracing import trace, trace_covered
from nncheck.programs.witnesses import witness
from nnspec.machine import operations as ops
from nnspec.machine.heap import Home, State, words_of
from nnspec.machine.outcomes import Unspecified
from nnspec.profiles import PROFILES, REFERENCE, TORCH
from nnspec.stepping import CLAUSES, step

M0, M1 = ops.NewModule("m0"), ops.NewModule("m1")
WEIGHT = ops.NewTensor("p0", "float32", (1,), (0x3F800000,), True, True)
TENSOR = ops.NewTensor("t0", "float32", (1,), (0x40000000,))
INPUTS = (M0, M1, WEIGHT, TENSOR)


def last(*program, profile=REFERENCE):
    return trace(profile, (*INPUTS, *program)).steps[-1]


def root(result):
    return result.state.modules[result.state.handles["m0"]]


def words(result, ref):
    return words_of(result.state.tensors[ref], result.state.storages)


STARTS = {
    "free": (),
    "parameter": (ops.SetAttr("m0", "a", "p0"),),
    "buffer": (ops.Register("m0", "register_buffer", "a", "t0"),),
    "child": (ops.SetAttr("m0", "a", "m1"),),
    "plain": (ops.SetAttr("m0", "a", 1),),
}
# For a Parameter, a Module, a tensor, None and a number: the home, or ! for a TypeError.
TABLES = {
    REFERENCE: {
        "free": "pmaaa",
        "parameter": "pmaaa",
        "buffer": "pmbba",
        "child": "pmaaa",
        "plain": "pmaaa",
    },
    TORCH: {
        "free": "pmaaa",
        "parameter": "p!!p!",
        "buffer": "pmbb!",
        "child": "pm!m!",
        "plain": "pmaaa",
    },
}


@pytest.mark.parametrize("profile", TABLES, ids=lambda profile: profile.name)
def test_every_kind_of_value_goes_to_its_home_on_every_kind_of_name(profile):
    def home(start, value):
        result = last(*start, ops.SetAttr("m0", "a", value), profile=profile)
        return "!" if result.outcomes[0].raises == ("TypeError",) else root(result).home_of("a")[0]

    values = ("p0", "m1", "t0", None, 7)
    found = {name: "".join(home(start, v) for v in values) for name, start in STARTS.items()}
    assert found == TABLES[profile]


@pytest.mark.parametrize("profile", PROFILES.values(), ids=PROFILES)
class TestLawsUnderEveryProfile:
    def test_keys_of_an_emptied_child_are_unexpected(self, profile):
        saved = (
            ops.SetAttr("m1", "w", "p0"),
            ops.SetAttr("m0", "a", "m1"),
            ops.StateDict("m0", "c0"),
        )
        emptied = (*saved, ops.SetAttr("m0", "a", None))
        assert last(*emptied, ops.Load("m0", "c0"), profile=profile).outcomes[0].raises
        lenient = last(*emptied, ops.Load("m0", "c0", strict=False), profile=profile)
        assert lenient.outcomes[0].result == ((), ("a.w",))

    def test_a_shared_weight_is_one_parameter_after_an_assigning_load(self, profile):
        tie = (
            ops.SetAttr("m0", "a", "p0"),
            ops.SetAttr("m0", "b", "p0"),
            ops.StateDict("m0", "c0"),
        )
        result = last(*tie, ops.Load("m0", "c0", assign=True), profile=profile)
        a, b = root(result).homes[Home.PARAMETERS].values()
        assert a == b != result.state.handles["p0"]

    def test_one_tensor_in_two_buffers_is_one_after_half(self, profile):
        tie = (ops.Register("m0", "register_buffer", name, "t0") for name in "ab")
        result = last(*tie, ops.Shorthand("m0", "half"), profile=profile)
        a, b = root(result).homes[Home.BUFFERS].values()
        assert (a, words(result, a)) == (b, (0x4000,))

    def test_half_leaves_an_integer_buffer_alone(self, profile):
        counts = ops.NewTensor("t1", "int64", (2,), (2049, 70000))
        buffer = ops.Register("m0", "register_buffer", "a", "t1")
        result = last(counts, buffer, ops.Shorthand("m0", "half"), profile=profile)
        assert words(result, root(result).homes[Home.BUFFERS]["a"]) == (2049, 70000)

    def test_swapped_keys_swap_the_values(self, profile):
        slots = (ops.SetAttr("m0", "a", "p0"), ops.Register("m0", "register_buffer", "b", "t0"))
        swapped = (ops.StateDict("m0", "c0"), ops.SwapEntries("c0", "a", "b"))
        result = last(*slots, *swapped, ops.Load("m0", "c0"), profile=profile)
        found = [
            words(result, ref) for names in root(result).homes.values() for ref in names.values()
        ]
        assert found == [(0x40000000,), (0x3F800000,)]

    def test_every_witness_fires_its_clause(self, profile):
        def fires(clause):
            steps = trace_covered(profile, witness(clause.id, profile=profile)).steps
            return any(clause in each.fired for each in steps)

        # A profile may choose not to have the situation that a clause is about, but never a law's.
        silent = [clause for clause in CLAUSES if not fires(clause)]
        assert not silent or profile is not REFERENCE
        is_plain = not (profile.load_always_assigns or profile.omits_placeholders)
        assert not is_plain or not any(clause.law for clause in silent)


def test_a_hook_removed_during_a_call_may_run_or_be_skipped():
    first = ops.AddHook("m0", "h0", "forward", "remove", "h1")
    second = ops.AddHook("m0", "h1", "forward", "replace", with_kwargs=True)
    outcomes = last(first, second, ops.Call("m0")).outcomes
    assert sorted(outcome.result[0] for outcome in outcomes) == [2, 6]


def test_a_step_never_changes_the_state_that_it_is_given():
    for clause in CLAUSES:
        state = State()
        for op, traced in zip(*trace(REFERENCE, witness(clause.id)), strict=True):
            if not isinstance(op, ops.InitWeights) or not op.spec.overrides:
                before = copy.deepcopy(state)
                assert step(REFERENCE, state, op).state == traced.state
                assert state == before, clause.id
            state = traced.state


def test_an_operation_on_a_missing_handle_is_unspecified_and_not_an_outcome():
    with pytest.raises(Unspecified, match="m7 is not defined"):
        last(ops.Eval("m7"))


def test_the_spec_imports_only_the_standard_library_and_has_no_float():
    for path in Path(nnspec.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                names = [getattr(node, "module", None) or alias.name for alias in node.names]
                assert {n.partition(".")[0] for n in names} <= {*sys.stdlib_module_names, "nnspec"}
            assert not isinstance(getattr(node, "value", None), float), path
            assert getattr(node, "id", None) != "float", path
