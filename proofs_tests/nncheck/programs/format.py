"""Programs as JSON. The schema is derived from the spec's operations, so the two cannot drift."""

import json
import re
from dataclasses import MISSING, fields, is_dataclass
from functools import cache
from pathlib import Path
from types import NoneType
from typing import Annotated, Any, Literal, get_args, get_origin, get_type_hints

from nncheck.errors import CannotRun
from nncheck.programs.migration import migrated
from nnspec.machine.operations import Bits, Handle, InitSpec, Op

Program = tuple[Op, ...]
Json = dict[str, Any]

VERSION = 2
MOST_BYTES = 16 * 2**20
MOST_OPERATIONS = 2000

# Handles and dtypes are printed into scripts as they are, so they may hold nothing else.
TEXT_PATTERNS = {
    "handle": r"^[a-z][0-9]{1,6}(?!\n)$",
    "dtype": r"^[a-z][a-z0-9_-]{0,60}(?!\n)$",
    "word": r"^0x[0-9a-fA-F]{1,1024}(?!\n)$",
}
_FINDINGS = {"findings": {"type": "array", "items": {"type": "object", "required": ["program"]}}}
PLAIN_TYPES = {str: "string", int: "integer", bool: "boolean", NoneType: "null"}


# `SetAttr` is `set_attr` in a file, in the protocol and in a driver.
NAMES = {
    kind: re.sub(r"(?<=.)([A-Z])", r"_\1", kind.__name__).lower() for kind in Op.__subclasses__()
}
OPERATIONS = {name: kind for kind, name in NAMES.items()}


def name_of(op: Op) -> str:
    return NAMES[type(op)]


def field_types(kind: type) -> dict[str, Any]:
    return get_type_hints(kind, include_extras=True)


def _holds_handle(hint: Any) -> bool:
    return hint == Handle or any(map(_holds_handle, get_args(hint)))


HANDLE_FIELDS = {
    kind: [name for name, hint in field_types(kind).items() if _holds_handle(hint)]
    for kind in NAMES
}


def handles_in(op: Op) -> dict[str, str]:
    """The handles that an operation names, by field."""
    values = vars(op)
    return {name: values[name] for name in HANDLE_FIELDS[type(op)] if isinstance(values[name], str)}


def _schema(hint: Any) -> Json:
    origin, arguments = get_origin(hint), get_args(hint)
    if hint is InitSpec:  # the one type that contains itself
        return {"$ref": "#/$defs/init_spec"}
    if isinstance(hint, type) and is_dataclass(hint):
        return _record_schema(hint)
    if origin is Annotated:
        return {"type": "string", "pattern": TEXT_PATTERNS[arguments[1]]}
    if origin is Literal:
        return {"enum": list(arguments)}
    if origin is tuple and arguments[-1] is Ellipsis:
        return {"type": "array", "items": _schema(arguments[0])}
    if origin is tuple:
        items = [_schema(argument) for argument in arguments]
        return {"type": "array", "prefixItems": items, "items": False, "minItems": len(items)}
    if arguments:
        return {"anyOf": [_schema(argument) for argument in arguments]}
    return {"type": PLAIN_TYPES[hint]}


def _record_schema(kind: type, **constants: str) -> Json:
    properties = {name: _schema(hint) for name, hint in field_types(kind).items()}
    return {
        "type": "object",
        "properties": {name: {"const": text} for name, text in constants.items()} | properties,
        "required": [*constants, *(f.name for f in fields(kind) if f.default is MISSING)],
        "additionalProperties": False,
    }


@cache
def schema_definitions() -> Json:
    """For a JSON Schema's `$defs`: each operation under its name, and `init_spec`."""
    operations = {name: _record_schema(kind, op=name) for name, kind in OPERATIONS.items()}
    return operations | {"init_spec": _record_schema(InitSpec)}


def _is_word(hint: Any) -> bool:
    return hint == Bits or Bits in get_args(hint)


def _encoded(value: Any, hint: Any) -> Any:
    if is_dataclass(value):
        hints = field_types(type(value))
        given = [f.name for f in fields(value) if getattr(value, f.name) != f.default]
        return {name: _encoded(getattr(value, name), hints[name]) for name in given}
    if isinstance(value, tuple):
        return [_encoded(item, _item_type(hint, at)) for at, item in enumerate(value)]
    return hex(value) if _is_word(hint) and isinstance(value, int) else value


def _decoded(value: Any, hint: Any) -> Any:
    if isinstance(value, dict):
        hints = field_types(hint)
        return hint(**{name: _decoded(value[name], hints[name]) for name in hints if name in value})
    if isinstance(value, list):
        return tuple(_decoded(item, _item_type(hint, at)) for at, item in enumerate(value))
    if isinstance(value, float):  # the schema lets 2.0 stand for 2
        return int(value)
    return int(value, 16) if _is_word(hint) and str(value).startswith("0x") else value


def _item_type(hint: Any, at: int) -> Any:
    arguments = get_args(hint if get_origin(hint) is tuple else get_args(hint)[0])
    return arguments[0 if arguments[-1] is Ellipsis else at]


def op_to_json(op: Op) -> Json:
    return {"op": name_of(op), **_encoded(op, type(op))}


def op_from_json(document: Any) -> Op:
    name = document.get("op") if isinstance(document, dict) else None
    if not isinstance(name, str) or name not in OPERATIONS:
        raise CannotRun(f"{str(name)[:40]!r} is no operation")
    require_valid(document, {"$ref": f"#/$defs/{name}", "$defs": schema_definitions()})
    op: Op = _decoded(document, OPERATIONS[name])
    return op


def require_valid(document: Any, schema: Json) -> None:
    from jsonschema import Draft202012Validator
    from jsonschema.exceptions import best_match

    if error := best_match(Draft202012Validator(schema).iter_errors(document)):
        place = "".join(f"{part}: " for part in error.absolute_path)
        raise CannotRun(f"{place}{error.message[:200]}")


def to_json(program: Program) -> Json:
    return {"format": "nnspec-program", "version": VERSION, "ops": list(map(op_to_json, program))}


def require_format(document: Any, name: str, version: int) -> None:
    """Every earlier version is read too."""
    if not isinstance(document, dict) or document.get("format") != name:
        raise CannotRun(f'expected a JSON object with "format": "{name}"')
    if document.get("version") not in range(1, version + 1):
        found = json.dumps(document.get("version"))[:20]
        raise CannotRun(f"it has version {found}, and this nnspec reads up to version {version}")


def from_json(document: Any) -> Program:
    require_format(document, "nnspec-program", VERSION)
    listed = document.get("ops")
    if not isinstance(listed, list) or not 0 < len(listed) <= MOST_OPERATIONS:
        raise CannotRun(f'"ops" must list from 1 to {MOST_OPERATIONS} operations')
    program: list[Op] = []
    for number, op in enumerate(listed, 1):
        try:
            earlier = migrated(op, number) if document["version"] == 1 else None
            program += earlier or [op_from_json(op)]
        except CannotRun as error:
            raise CannotRun(f"operation {number}: {error}") from None
        except (TypeError, ValueError) as error:
            raise CannotRun(f"operation {number}: {error}") from None
        except RecursionError:
            raise CannotRun(f"operation {number} is nested too deeply") from None
    return tuple(program)


def read_json(path: Path) -> Any:
    with path.open("rb") as file:
        data = file.read(MOST_BYTES + 1)
    if len(data) > MOST_BYTES:
        raise CannotRun(f"{path} is larger than {MOST_BYTES >> 20} MiB")
    try:
        return json.loads(data)
    except (ValueError, RecursionError) as error:
        raise CannotRun(f"{path} is not JSON: {error}") from None


def read_programs(path: Path) -> list[Program]:
    """One saved program, or that of each finding in the JSON report of a check."""
    document = read_json(path)
    try:
        match document:
            case {"format": "nnspec-check", "clauses": list(clauses)}:
                clauses += document.get("cases") if isinstance(document.get("cases"), list) else []
                require_valid(clauses, {"items": {"type": "object", "properties": _FINDINGS}})
                found = [f["program"] for c in clauses for f in c.get("findings", ())]
                if not found:
                    raise CannotRun("the report has no findings to replay")
                return list(map(from_json, found))
        return [from_json(document)]
    except CannotRun as error:
        raise CannotRun(f"{path}: {error}") from None
