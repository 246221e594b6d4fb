"""The classes and hooks of `nnspec.fixtures`, for a package with PyTorch's names."""

import warnings
from functools import partial
from typing import Any

from nncheck.drivers.support import (
    ForwardError,
    HookError,
    handles,
    log,
    number,
    package,
    requires,
)

fw = package()
nn: Any = fw.nn
Checkpoint = dict[str, Any]


class Node(nn.Module):
    def forward(self, x: Any, gain: int = 2, fail: bool = False) -> Any:
        log.append(("forward", self, number(x), gain))
        if fail:
            raise ForwardError
        for child in list(self._modules.values()):
            x = child(x) if isinstance(child, Node) else x
        return x * gain

    def extra_repr(self) -> Any:
        return getattr(self, "_text", "")


class Stateful(Node):
    def get_extra_state(self) -> Any:
        return self._extra

    def set_extra_state(self, state: Any) -> None:
        self._extra = state


def rename(state: Checkpoint, prefix: str) -> None:
    if prefix + "b" in state:
        state[prefix + "a"] = state.pop(prefix + "b")


class Migrating(Node):
    _version = 2

    def _load_from_state_dict(self, state: Any, prefix: str, metadata: Any, *rest: Any) -> None:
        if metadata.get("version", 0) < 2:
            rename(state, prefix)
        super()._load_from_state_dict(state, prefix, metadata, *rest)


def load_renamed(module: Any, state: Checkpoint, prefix: str, *rest: Any) -> None:
    rename(state, prefix)
    Node._load_from_state_dict(module, state, prefix, *rest)


class Overriding(Node):
    def train(self, mode: bool = True) -> Any:
        log.append(("train", self, mode))
        return super().train(mode)

    def state_dict(self, *args: Any, **kwargs: Any) -> Any:
        log.append(("state_dict", self))
        return super().state_dict(*args, **kwargs)

    def __repr__(self) -> str:
        return f"<{super().__repr__()}>"


class Recording(Node):
    def state_dict(self, destination: Any = None, prefix: str = "", keep_vars: bool = False) -> Any:
        log.append(("state_dict", self, prefix, keep_vars, sorted(destination or ())))
        return super().state_dict(destination=destination, prefix=prefix, keep_vars=keep_vars)

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        log.append(("_save_to_state_dict", self, prefix, keep_vars, sorted(destination)))
        super()._save_to_state_dict(destination, prefix, keep_vars)

    def _load_from_state_dict(
        self, state: Any, prefix: str, metadata: Any, strict: bool, *lists: Any
    ) -> None:
        given = *load_arguments(state, prefix, metadata), strict, *load_lists(*lists)
        log.append(("_load_from_state_dict", self, *given))
        super()._load_from_state_dict(state, prefix, metadata, strict, *lists)


def load_arguments(state: Checkpoint, prefix: str, metadata: dict[str, Any]) -> Any:
    keys = sorted(key for key in state if key.startswith(prefix))
    return prefix, metadata.get("version"), bool(metadata.get("assign_to_params_buffers")), keys


def load_lists(missing: list[str], unexpected: list[str], errors: list[str]) -> Any:
    return sorted(missing), sorted(unexpected), bool(errors)


class Described(Node):
    limit, target = 7, "a"

    @property
    def alias(self) -> Any:
        return getattr(self, self.target)

    @alias.setter
    def alias(self, value: Any) -> None:
        setattr(self, self.target, value)

    @alias.deleter
    def alias(self) -> None:
        delattr(self, self.target)

    @property
    def fixed(self) -> int:
        return 7

    @property
    def broken(self) -> None:
        raise ValueError


def new_base_module() -> Any:
    return nn.Module()


def new_module() -> Any:
    return Node()


@requires("nn.Module.get_extra_state")
def new_stateful() -> Any:
    return Stateful()


@requires("nn.Module._load_from_state_dict")
def new_migrating() -> Any:
    return Migrating()


@requires("nn.Module._load_from_state_dict")
def new_patched() -> Any:
    module = Node()
    module._load_from_state_dict = partial(load_renamed, module)
    return module


def new_overriding() -> Any:
    return Overriding()


@requires("nn.Module._save_to_state_dict", "nn.Module._load_from_state_dict")
def new_recording() -> Any:
    return Recording()


def new_described() -> Any:
    return Described()


def with_extra(module: Any, extra: int) -> Any:
    module._extra = extra
    return module


def extra_of(module: Any) -> Any:
    return vars(module).get("_extra", 0)


def with_text(module: Any, text: str) -> Any:
    module._text = text
    return module


# Calls


def one() -> Any:
    return fw.ones(1)


def call(module: Any, x: Any, **keywords: Any) -> Any:
    return module(x, **keywords)


def call_strictly(module: Any, x: Any, **keywords: Any) -> Any:
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        return module(x, **keywords)


@requires("Tensor.backward")
def call_backward(module: Any, x: Any, **keywords: Any) -> Any:
    y = module(x.requires_grad_(), **keywords)
    y.sum().backward()
    return number(y), number(x.grad)


def call_base() -> Any:
    return nn.Module()(1)


# Hooks


def full_backward_pre_hook(name: str, action: str, target: None, module: Any, output: Any) -> Any:
    log.append((name, module, number(output[0])))
    if action == "replace":
        return (output[0] * 5,)


def backward_hook(
    name: str, action: str, target: None, module: Any, input: Any, output: Any
) -> Any:
    log.append((name, module, number(input[0]), number(output[0])))
    if action == "replace":
        return (input[0] * 7,)


def load_state_dict_pre_hook(
    name: str,
    action: str,
    target: str,
    module: Any,
    state: Checkpoint,
    prefix: str,
    metadata: dict[str, Any],
    strict: bool,
    missing: list[str],
    unexpected: list[str],
    errors: list[str],
) -> None:
    log.append((name, module, *load_arguments(state, prefix, metadata)))
    if action == "inspect":
        log.append((name, *load_lists(missing, unexpected, errors)))
    if action == "strict":
        log.append((name, strict))
    if action == "raise":
        raise HookError
    if action == "rename":
        rename(state, prefix)
    if action == "missing":
        missing.append(prefix + "lost")
    if action == "unexpected":
        unexpected.append(prefix + "stray")
    if action == "error":
        errors.append("an error")
    if action == "scrawl":
        for record in (metadata, *getattr(state, "_metadata", {}).values()):
            record["scrawled"] = True
    if action == "renew" and isinstance(state.get(prefix + "a"), fw.Tensor):
        module.a = nn.Parameter(fw.zeros(state[prefix + "a"].shape))
    if action == "prune":
        handles[target].b = None
    if action == "loop":
        module.loop = module


def load_state_dict_post_hook(name: str, action: str, target: None, module: Any, keys: Any) -> None:
    log.append((name, module, sorted(keys.missing_keys), sorted(keys.unexpected_keys)))
    if action == "raise":
        raise HookError
    if action == "replace":
        keys.missing_keys.clear()
        keys.unexpected_keys.clear()


def state_dict_pre_hook(
    name: str, action: str, target: None, module: Any, prefix: str, keep_vars: bool
) -> None:
    log.append((name, module, prefix, keep_vars))


def state_dict_post_hook(
    name: str, action: str, target: None, module: Any, state: Any, prefix: str, metadata: Any
) -> None:
    log.append((name, module, prefix, metadata.get("version"), sorted(state)))
    if action == "rename":
        rename(state, prefix)
    if action == "replace" and isinstance(state.get(prefix + "a"), fw.Tensor):
        state[prefix + "a"] = state[prefix + "a"].detach().clone()
