"""Programs of version 1. Their scenes, and three other operations, are now cases or rules."""

from collections.abc import Iterator
from typing import Any

from nncheck.programs.checks import RunCase, run_case
from nnspec.machine import operations as ops

_ONE = (0x3F800000,)
_SAME_NAME: dict[str, dict[str, object]] = {
    "before_init": {},
    "load_over_buffer": {},
    "load_in_thread": {},
    "unused_on_device": {},
    "cast_trained_buffer": {},
    "deep_tree": {"doubled": False},
    "name_of_extra_state": {"parameter": False},
    "load_report": {"missing": False, "unexpected": False},
    "interrupted_load": {"hooked": False},
    "use_unfilled": {"first": "nothing", "in_call": False},
}
# By the value of the one field that decided what the scene did.
_BY_VALUE = {
    "nested state": run_case("failed_load_of_nested_state", referring=False),
    "state with a reference": run_case("failed_load_of_nested_state", referring=True),
    "absent state": run_case("failed_load_of_plain_state", absent=True),
    "state that is set once": run_case("failed_load_of_plain_state", absent=False),
    "attribute": run_case("failed_load_of_attribute", displaced=False),
    "displaced attribute": run_case("failed_load_of_attribute", displaced=True),
    "weight in a graph": run_case("failed_load_in_graph"),
    "to with an unknown keyword": run_case("unknown_option", call="module"),
    "convert with an unknown keyword": run_case("unknown_option", call="tensor"),
    "convert with a list for non_blocking": run_case("unknown_option", call="list"),
    "init without a spec": run_case("malformed_spec", fault="no spec"),
    "init with a row that is no pair": run_case("malformed_spec", fault="no pair"),
    "init with a row that has no spec": run_case("malformed_spec", fault="no spec in a row"),
    "cast with an unknown rounding": run_case("malformed_cast", fault="rounding"),
    "cast of a masked array": run_case("malformed_cast", fault="mask"),
    "cast with another source": run_case("malformed_cast", fault="source"),
    "cast into a list": run_case("malformed_cast", fault="list"),
    "cast into another dtype": run_case("malformed_cast", fault="dtype"),
    "cast into another shape": run_case("malformed_cast", fault="shape"),
    "cast into a read-only array": run_case("malformed_cast", fault="read-only"),
}


def migrated(document: Any, number: int) -> list[ops.Op] | None:
    """What the program's operation of that number has become; None if it is as it was."""
    match document:
        case {"op": "init_again" | "shallow_copy" as name}:
            return list(_on_a_new_module(name, f"{900000 + number}"))
        case {"op": str(name), **fields}:
            found = _case_for(name, {str(key): value for key, value in fields.items()})
            return [found] if found else None
    return None


def _on_a_new_module(name: str, number: str) -> Iterator[ops.Op]:
    module, child, weight, table = (letter + number for letter in "wxyz")
    yield from (ops.NewModule(module), ops.NewModule(child))
    yield ops.NewTensor(weight, "float32", (1,), _ONE, True, True)
    yield ops.NewTensor(table, "float32", (1,), _ONE)
    yield from (ops.SetAttr(module, "weight", weight), ops.SetAttr(module, "child", child))
    yield ops.Register(module, "register_buffer", "table", table)
    yield ops.RerunInit(module) if name == "init_again" else ops.CopyShallow(module)


def _case_for(name: str, fields: dict[str, Any]) -> RunCase | None:
    if name in _SAME_NAME:
        return run_case(name, **_SAME_NAME[name] | fields)
    match name, fields:
        case "failed_load" | "malformed", {"thing": str(key)} | {"call": str(key)}:
            return _BY_VALUE.get(key)
        case "save_twice", _:
            return run_case(name)
        case "try_name", {"name": str(text)}:
            dotted = text if text in ("a.", ".a") else "a.b"
            kind, text = ("dotted_name", dotted) if "." in text else ("method_name", text)
            return run_case(kind, name=text, child=fields.get("child", False))
        case "load_expanded", {"values": values}:
            return run_case(f"{name}_own") if values == "own" else run_case(name, values=values)
        case "hook_mishap", {"mishap": mishap}:
            is_unreached = mishap in ("dict output", "output unused")
            return run_case("unreached_hook" if is_unreached else "wrong_answer", mishap=mishap)
        case "call_several", {"answer": "short"}:
            return run_case("short_answer")
        case "call_several", _:
            answers = fields.pop("answer", "none") == "same"
            given = {"named": False, "inputs_require_grad": True} | fields
            return run_case(name, **given, answers=answers)
        case "copy_subclass", {"method": method, "say": say}:
            if say in ("__deepcopy__", "memo"):
                return run_case("copy_keeps_child", by=say)
            return run_case(
                "copy_slots" if say == "__slots__" else "copy_with_getstate", method=method
            )
        case "cast_matrix", {"source": source, "target": target, "words": list(words)}:
            given = {"pair": f"{source} {target}", "words": [int(word, 16) for word in words]}
            given |= {"rows": fields.get("rows", 1), "layout": fields.get("layout", "plain")}
            if out := fields.get("out"):
                return run_case("cast_into", **given, out=out)
            return run_case("cast_any_layout", **given, named=fields.get("named", False))
    return None
