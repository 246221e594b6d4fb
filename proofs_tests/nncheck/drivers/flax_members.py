"""The part of Flax's driver that makes modules and containers."""

import dataclasses
from typing import Any

from flax import nnx

from nncheck.drivers.support import requires

HOLDS = {"list", "tuple", "namedtuple", "dict", "ordered-dict", "int-keys", "bfloat16", "mixed"}
HOLDS |= {"edits", "ties", "cycles", "lists-once", "any-root", "operators", "static-values"}
HOLDS |= {"float64", "bare"} if hasattr(nnx, "Pytree") else {"float64"}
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
    for name in sorted(members.keys() - names):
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


class Late(nnx.Module):
    def __init__(self, weight: Any) -> None:
        self.weights = []
        self.weights.append(weight)


def attach_by_constructor(module: Any, weight: Any) -> None:
    module.extra = Late(weight)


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
