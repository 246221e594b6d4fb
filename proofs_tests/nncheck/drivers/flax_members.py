"""The part of Flax's driver that makes a structure's members, and works on one `Variable`."""

import copy
import dataclasses
import pickle
from typing import Any

import jax
from flax import nnx

from nncheck.drivers.support import requires

HOLDS = {"list", "tuple", "namedtuple", "dict", "ordered-dict", "int-keys", "bfloat16", "mixed"}
HOLDS |= {"edits", "ties", "cycles", "lists-once", "any-root", "operators"}
HOLDS |= {"bare"} if hasattr(nnx, "Pytree") else set()
LAYERS = "layers"


# Modules


class Model(nnx.Module):
    deterministic = False  # of the mode's two flags, one starts on the class

    def __init__(self, label: int, **members: Any) -> None:
        self.label, self.use_running_average = label, False
        for name, member in members.items():
            setattr(self, name, as_data(member))

    def __call__(self, labels: list[int]) -> list[int]:
        return [*labels, self.label]

    def set_view(self, deterministic: bool | None = None, *, extra: int | None = None) -> None:
        if deterministic is not None:
            self.deterministic = self.use_running_average = deterministic
        if extra is not None and hasattr(self, "extra"):
            self.extra = extra


def as_data(x: Any) -> Any:
    """Since 0.11, a plain container must be marked as holding state."""
    return nnx.data(x) if isinstance(x, list | tuple | dict) and hasattr(nnx, "data") else x


def is_plain(x: Any) -> bool:
    return x is None or x is abs or isinstance(x, int | str)


def model_of(label: int, **members: Any) -> Any:
    return Model(label, **members)


@requires("nnx.static")
def model_of_by_marking_again(label: int, **members: Any) -> Any:
    """Each name has first been of the other kind."""
    model = Model(label)
    for name, member in {**members, "label": label}.items():
        first, then = (nnx.data, nnx.static) if is_plain(member) else (nnx.static, nnx.data)
        setattr(model, name, first(None))
        setattr(model, name, then(member))
    return model


@requires("nnx.data")
def model_of_by_placeholders(label: int, **members: Any) -> Any:
    """A name that is marked as data stays so, and one that was deleted starts anew."""
    model = Model(label)
    for name, member in members.items():
        setattr(model, name, nnx.data(None))
        if is_plain(member):
            delattr(model, name)
        setattr(model, name, member)
    return model


_classes: dict[Any, Any] = {}


def importable(name: str, make: Any) -> Any:
    """A class that not every release can make, under a name by which pickle finds it."""
    if name not in _classes:
        _classes[name] = globals()[name] = make()
        _classes[name].__module__, _classes[name].__qualname__ = __name__, name
    return _classes[name]


@requires("nnx.dataclass")
def model_of_by_fields(label: int, **members: Any) -> Any:
    """The base class declares which fields are data."""

    def make() -> Any:
        fields: Any = {name: nnx.data(default=None) for name in names}
        base = type("Base", (nnx.Module,), fields | {"__annotations__": dict.fromkeys(fields, Any)})
        own = {"label": nnx.static(default=0), "__annotations__": {"label": int}}
        derived = type("Fields", (nnx.dataclass(base, eq=False),), own)
        return nnx.dataclass(derived, eq=False, kw_only=True)

    names = sorted(name for name, member in members.items() if not is_plain(member))
    model = importable("_".join(["Fields", *names]), make)(label=label)
    model = dataclasses.replace(model, **{name: members[name] for name in names})
    for name in members.keys() - names:
        setattr(model, name, members[name])
    return model


@requires("nnx.Pytree")
def model_of_by_graph(label: int, **members: Any) -> Any:
    """Such a class finds its members unmarked. It is no pytree, so a map gives it back whole."""
    model = importable("Graph", lambda: type("Graph", (Model,), {}, pytree=False))(label)
    for name, member in members.items():
        setattr(model, name, member)
    return model


@requires("nnx.Pytree")
def model_of_by_sowing(label: int, **members: Any) -> Any:
    model = Model(label, **{k: x for k, x in members.items() if type(x) is not nnx.BatchStat})
    for name, x in members.items():
        for value in (None, x.value) if type(x) is nnx.BatchStat else ():
            model.sow("batch_stats", name, value, lambda _, new: new, lambda: 0)
    return model


@requires("nnx.Module.perturb")
def model_of_by_perturbing(label: int, **members: Any) -> Any:
    """A perturbation starts as zeros, and is added to each value that passes."""
    model = Model(label, **{k: x for k, x in members.items() if type(x) is not nnx.BatchStat})
    for name, x in members.items():
        if type(x) is nnx.BatchStat:
            half = model.perturb(name, x.value // 2, nnx.BatchStat)
            getattr(model, name).value = getattr(model, name).value + half
            getattr(model, name).value = model.perturb(name, x.value - half, nnx.BatchStat)
    return model


@requires("nnx.Data")
def model_of_by_annotations(label: int, **members: Any) -> Any:
    def make() -> Any:
        hints = {"label": nnx.Static[int], **dict.fromkeys(names, nnx.Data[Any])}
        return type("Annotated", (Model,), {"__annotations__": hints})

    names = sorted(name for name, member in members.items() if not is_plain(member))
    model = importable("_".join(["Annotated", *names]), make)(label)
    for name, member in members.items():
        setattr(model, name, member)
    return model


@requires("nnx.static")
def attach(module: Any, weight: Any) -> None:
    module.extra = nnx.static(weight)


@requires("nnx.static")
def attach_by_list(module: Any, weight: Any) -> None:
    module.extra = nnx.data([])
    module.extra = nnx.static([weight])


@requires("nnx.data")
def attach_by_inner_mark(module: Any, weight: Any) -> None:
    module.extra = [nnx.data(weight)]


def attach_by_update(module: Any, weight: Any) -> None:
    nnx.update(module, {"extra": weight})


@requires("nnx.Module.sow")
def attach_by_sowing(module: Any, weight: Any) -> None:
    module.extra = nnx.BatchStat(weight.value)
    module.sow(nnx.Param, "extra", weight.value, lambda _, new: new)


# Containers


@requires("nnx.List")
def list_of(members: list[Any]) -> Any:
    return nnx.List(map(as_data, members))


@requires("nnx.Dict")
def dict_of(members: dict[str, Any]) -> Any:
    return nnx.Dict(zip(members, map(as_data, members.values()), strict=True))


@requires("nnx.Dict")
def dict_of_by_keywords(members: dict[str, Any]) -> Any:
    """A keyword wins over the mapping."""
    keywords = {key: as_data(member) for key, member in members.items()}
    return nnx.Dict(dict.fromkeys(list(members)[:1]), **keywords)


def sequential_of(layers: list[Any]) -> Any:
    return nnx.Sequential(*layers)


def call_order(sequential: Any) -> Any:
    return sequential([])


def call_order_by_tuples(sequential: Any) -> Any:
    """A tuple is the next layer's arguments."""
    steps = (lambda n, labels, f=f: (n + 1, f(labels)) for f in sequential.layers)
    count, labels = nnx.Sequential(*steps)(0, [])
    return labels[:count]


def call_order_by_keywords(sequential: Any) -> Any:
    """A dict is the next layer's keywords."""
    steps = (lambda *, labels, f=f: {"labels": f(labels)} for f in sequential.layers)
    return nnx.Sequential(*steps)(labels=[])["labels"]


def call_order_by_rngs(sequential: Any) -> Any:
    """Each layer that asks for `rngs` gets it, and only the first gets the other keywords."""
    steps: list[Any] = [lambda labels, *, scale: labels * scale]
    for f in sequential.layers:
        steps += [lambda labels, rngs, f=f: f(labels), lambda labels, *, rngs: labels * rngs, list]
    return nnx.Sequential(*steps, lambda labels: labels)([], scale=1, rngs=1)


@requires("nnx.Module.sow")
def call_order_by_sowing(sequential: Any) -> Any:
    sequential.sow(nnx.Intermediate, "seen", 0)
    for label in sequential([]):
        sequential.sow(nnx.Intermediate, "seen", label)
    return list(nnx.pop(sequential, nnx.Intermediate)["seen"].value[1:])


@requires("nnx.capture")
def call_order_by_capturing(sequential: Any) -> Any:
    def run(module: Any) -> None:
        for label in (0, *module([])):
            module.sow(nnx.Intermediate, "seen", label)
            module.sow(nnx.Cache, "seen", None)  # which is not asked for

    return list(nnx.capture(run, nnx.Intermediate)(sequential)[1]["seen"].value[1:])


@requires("nnx.capture(init=)")
def call_order_by_outputs(sequential: Any) -> Any:
    """Each layer's output is captured, and then the classes are as they were."""
    before = Model.__call__
    _, seen = nnx.capture(sequential, nnx.Intermediate, method_outputs=nnx.Intermediate)([])
    outputs = (labels for x in seen.get("layers", {}).values() for labels in x["__call__"].value)
    return Model.__call__ is before and [labels[-1] for labels in sorted(outputs, key=len)]


# Weights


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


@requires("nnx.Variable(ref=)")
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
