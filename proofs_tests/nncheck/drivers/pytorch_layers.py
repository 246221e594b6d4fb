"""Containers and BatchNorm, for a package with PyTorch's names."""

from collections import OrderedDict
from typing import Any

from nncheck.drivers.support import package, requires

fw = package()
nn = fw.nn


@requires("nn.Sequential")
def new_sequential() -> Any:
    return nn.Sequential()


@requires("nn.ModuleList")
def new_modulelist() -> Any:
    return nn.ModuleList()


@requires("nn.ModuleDict")
def new_moduledict() -> Any:
    return nn.ModuleDict()


@requires("nn.ParameterList")
def new_parameterlist() -> Any:
    return nn.ParameterList()


@requires("nn.ParameterDict")
def new_parameterdict() -> Any:
    return nn.ParameterDict()


# The forms in which members are handed over


def as_list(members: Any) -> Any:
    return list(members)


def as_iterator(members: Any) -> Any:
    return iter(list(members))


def as_named(members: Any) -> Any:
    return OrderedDict(members._modules)


def as_dict(members: Any) -> Any:
    return dict(members.items())


def as_pairs(members: Any) -> Any:
    return list(members.items())


def as_pair_iterator(members: Any) -> Any:
    return iter(list(members.items()))


def rebuild(module: Any, members: Any) -> Any:
    return type(module)(members)


def rebuild_from_arguments(module: Any) -> Any:
    return type(module)(*module)


# Lists


def list_items(module: Any) -> Any:
    return len(module), list(module)


def get_item(module: Any, index: int) -> Any:
    return module[index]


@requires("nn.Sequential.__setitem__", "nn.ModuleList.__setitem__")
def set_item(module: Any, index: int, value: Any) -> None:
    module[index] = value


@requires("nn.Sequential.__delitem__", "nn.ModuleList.__delitem__")
def del_item(module: Any, index: int) -> None:
    del module[index]


def get_slice(module: Any, start: Any = None, stop: Any = None, step: Any = None) -> Any:
    return module[start:stop:step]


@requires("nn.Sequential.__delitem__", "nn.ModuleList.__delitem__")
def del_slice(module: Any, start: Any = None, stop: Any = None, step: Any = None) -> None:
    del module[start:stop:step]


@requires("nn.Sequential.append", "nn.ModuleList.append")
def append(module: Any, value: Any) -> Any:
    return module.append(value)


@requires("nn.Sequential.insert", "nn.ModuleList.insert")
def insert(module: Any, index: int, value: Any) -> None:
    module.insert(index, value)


@requires("nn.Sequential.pop", "nn.ModuleList.pop")
def pop(module: Any, index: int) -> Any:
    return module.pop(index)


@requires("nn.Sequential.extend", "nn.ModuleList.extend")
def extend(module: Any, members: Any) -> Any:
    return module.extend(members)


@requires("nn.Sequential.__iadd__", "nn.ModuleList.__iadd__", "nn.ParameterList.__iadd__")
def add_in_place(module: Any, other: Any) -> Any:
    module += other
    return module


@requires("nn.Sequential.__add__", "nn.ModuleList.__add__")
def concatenate(module: Any, other: Any) -> Any:
    return module + other


@requires("nn.Sequential.__mul__")
def repeat(module: Any, times: int) -> Any:
    return module * times


@requires("nn.Sequential.__imul__")
def repeat_in_place(module: Any, times: int) -> Any:
    module *= times
    return module


# PyTorch's own lists lack these. One that has them is taken to have all of Python's methods.
whole_lists = tuple(f"nn.{name}.reverse" for name in ("Sequential", "ModuleList", "ParameterList"))


@requires(*whole_lists)
def index(module: Any, value: Any) -> Any:
    return module.index(value), module.count(value)


@requires(*whole_lists)
def remove(module: Any, value: Any) -> None:
    module.remove(value)


@requires(*whole_lists)
def reverse(module: Any) -> None:
    module.reverse()


@requires(*whole_lists)
def set_slice(module: Any, other: Any, start: Any = None, stop: Any = None) -> None:
    module[start:stop] = other


# Dicts


@requires("nn.ModuleDict.items", "nn.ParameterDict.items")
def dict_items(module: Any) -> Any:
    views = module, module.keys(), module.values(), module.items()
    return len(module), *map(list, views)


def has_key(module: Any, key: str) -> Any:
    return key in module


def get_key(module: Any, key: str) -> Any:
    return module[key]


def set_key(module: Any, key: Any, value: Any) -> None:
    module[key] = value


@requires("nn.ParameterDict.setdefault")
def set_default(module: Any, key: str, value: Any) -> Any:
    return module.setdefault(key, value)


@requires("nn.ModuleDict.__delitem__", "nn.ParameterDict.__delitem__")
def del_key(module: Any, key: str) -> None:
    del module[key]


@requires("nn.ModuleDict.pop", "nn.ParameterDict.pop")
def pop_key(module: Any, key: str) -> Any:
    return module.pop(key)


@requires("nn.ParameterDict.popitem")
def pop_item(module: Any) -> Any:
    return module.popitem()


@requires("nn.ModuleDict.clear", "nn.ParameterDict.clear")
def clear(module: Any) -> None:
    module.clear()


@requires("nn.ModuleDict.update", "nn.ParameterDict.update")
def update(module: Any, members: Any) -> None:
    module.update(members)


@requires("nn.ParameterDict.copy")
def union(module: Any, other: Any) -> Any:
    return module | other


@requires("nn.ParameterDict.copy")
def copy_dict(module: Any) -> Any:
    return module.copy()


# BatchNorm, as `nnspec.fixtures` describes it


@requires("nn.BatchNorm1d")
def new_batch_norm(**options: Any) -> Any:
    return nn.BatchNorm1d(1, momentum=0.5, **options)


@requires("nn.BatchNorm1d")
def call_batch_norm(layer: Any) -> None:
    layer(fw.tensor([[0.0], [4.0]]))
