"""The part of Flax's driver that makes one `Variable`, and works on it."""

import copy
import pickle
from typing import Any

import jax
from flax import nnx

from nncheck.drivers.support import requires


class Noted(nnx.Param):
    pass


class Negated(nnx.Param):
    def create_value(self, value: Any) -> Any:
        return -value

    def get_value(self, **options: Any) -> Any:
        return -super().get_value(**options)

    def set_value(self, value: Any, **options: Any) -> None:
        super().set_value(-value, **options)


def negated(weight: Any, value: Any) -> Any:
    return -value


def parameter(t: Any) -> Any:
    return nnx.Param(t)


@requires("nnx.Variable.get_value")
def parameter_by_subclass(t: Any) -> Any:
    """It stores other values than it gives."""
    return Negated(t)


@requires("nnx.Pytree")
def parameter_by_hooks(t: Any) -> Any:
    hooks = dict.fromkeys(("on_create_value", "on_get_value", "on_set_value"), negated)
    weight = nnx.Param(t, **hooks)
    weight.value = weight.value
    return weight


def lessened(weight: Any, value: Any) -> Any:
    return value - 1


def raised(weight: Any, value: Any) -> Any:
    return value + 1


@requires("nnx.Pytree")
def parameter_by_initializer(t: Any) -> Any:
    """Hooks run in their order."""
    writing, reading = (lessened, negated), (negated, raised)
    hooks = {"on_create_value": writing, "on_set_value": writing, "on_get_value": reading}
    weight = nnx.Param(nnx.with_metadata(lambda a: a, **hooks)(t))
    weight.value = weight.value
    return weight


@requires("nnx.Variable.__init__(ref=)")
def parameter_by_reference(t: Any) -> Any:
    """It holds a mutable array."""
    weight = nnx.Param(t * 0, ref=True)
    weight[...] = t
    return weight


def buffer(t: Any) -> Any:
    return nnx.BatchStat(t, tag="kept")


def noted_parameter(t: Any) -> Any:
    return Noted(t, note="kept")


def noted_parameter_by_initializer(t: Any) -> Any:
    return Noted(nnx.with_metadata(lambda a: a, note="kept")(t))


def set_values(weight: Any, new: Any) -> None:
    weight.value = new


@requires("nnx.Variable.set_raw_value")
def set_values_by_raw_value(weight: Any, new: Any) -> None:
    weight.set_raw_value(new)


@requires("nnx.Pytree")
def set_values_by_update(weight: Any, new: Any) -> None:
    nnx.update(weight, nnx.State({}), new)


@requires("nnx.Pytree")
def set_values_at(weight: Any, index: Any, new: Any) -> None:
    weight[index] = new


def notes_of(weight: Any) -> Any:
    """Without what every variable has."""
    every = nnx.Param(0).get_metadata()
    return {key: note for key, note in weight.get_metadata().items() if key not in every}


@requires("nnx.Variable.get_metadata(exclude_required=)")
def notes_of_by_exclusion(weight: Any) -> Any:
    return weight.get_metadata(exclude_required=True)


@requires("nnx.Variable.has_metadata")
def notes_of_by_name(weight: Any) -> Any:
    names = ("note", "extra", "later")
    return {name: weight.get_metadata(name) for name in names if weight.has_metadata(name)}


@requires("nnx.Variable.get_metadata(default=)")
def notes_of_by_default(weight: Any) -> Any:
    found = {name: weight.get_metadata(name, ...) for name in ("note", "extra", "later")}
    return {name: getattr(weight, name) for name, note in found.items() if note is not ...}


def set_notes(weight: Any, notes: dict[str, Any]) -> None:
    if hasattr(nnx.Variable, "set_metadata"):
        weight.set_metadata(**notes)
    else:
        for name, note in notes.items():
            setattr(weight, name, note)


@requires("nnx.Variable.has_metadata")
def set_notes_by_name(weight: Any, notes: dict[str, Any]) -> None:
    for name, note in notes.items():
        weight.set_metadata(name, note)


@requires("nnx.Variable.set_metadata")
def replace_notes(weight: Any, notes: dict[str, Any]) -> None:
    """The caller's dict stays its own."""
    weight.set_metadata(notes := dict(notes))
    notes.clear()


@requires("nnx.Variable.del_metadata")
def delete_note(weight: Any, name: str) -> None:
    weight.del_metadata(name)


@requires("nnx.set_metadata")
def note_parameters(module: Any, notes: dict[str, Any]) -> None:
    nnx.set_metadata(module, only=nnx.Param, **notes)


def take_weight_strictly(weight: Any, other: Any) -> None:
    weight.copy_from(other)


@requires("nnx.Pytree")
def take_weight(weight: Any, other: Any) -> None:
    nnx.update(weight, other)


def copied_weight(weight: Any) -> Any:
    return weight.copy()


def copied_weight_by_deepcopy(weight: Any) -> Any:
    return copy.deepcopy(weight)


def copied_weight_by_pickle(weight: Any) -> Any:
    return pickle.loads(pickle.dumps(weight))


@requires("nnx.Pytree")
def copied_weight_by_map(weight: Any) -> Any:
    return jax.tree.map_with_path(lambda path, a: a, weight)


@requires("nnx.Pytree")
def copied_weight_by_clone(weight: Any) -> Any:
    return nnx.clone(weight)


def weight_with_values(weight: Any, new: Any) -> Any:
    return weight.replace(new)


def weight_with_values_by_keyword(weight: Any, new: Any) -> Any:
    return weight.replace(value=new)


def weight_with_notes(weight: Any, notes: dict[str, Any]) -> Any:
    return weight.replace(weight.value, **notes)
