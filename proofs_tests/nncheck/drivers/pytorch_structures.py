"""Structures, for a package with PyTorch's names."""

from typing import Any

from nncheck.drivers.support import package, requires

fw = package()
nn: Any = fw.nn

HOLDS = {"edits", "ties", "bfloat16", "lists-once"}


class Model(nn.Module):
    def __init__(self, label: int, **members: Any) -> None:
        super().__init__()
        self.label = label
        for name, member in members.items():
            if isinstance(member, fw.Tensor) and not isinstance(member, nn.Parameter):
                self.register_buffer(name, member)
            else:
                setattr(self, name, member)

    def forward(self, labels: list[int]) -> list[int]:
        return [*labels, self.label]


@requires("nn.Parameter", "nn.Module.register_buffer")
def model_of(label: int, **members: Any) -> Any:
    return Model(label, **members)


def module_class() -> Any:
    return nn.Module


@requires("nn.Parameter")
def new_weight() -> Any:
    return nn.Parameter(fw.ones(1))


def buffer(t: Any) -> Any:
    return t


@requires("nn.ModuleList")
def list_of(members: list[Any]) -> Any:
    return nn.ModuleList(members)


@requires("nn.ModuleDict")
def dict_of(members: dict[str, Any]) -> Any:
    return nn.ModuleDict(members)


@requires("nn.Sequential")
def sequential_of(layers: list[Any]) -> Any:
    return nn.Sequential(*layers)


def call_order(sequential: Any) -> Any:
    return sequential([])


@requires("nn.Module.load_state_dict")
def restore_strictly(module: Any, source: Any) -> None:
    module.load_state_dict(source.state_dict())


@requires("nn.Module.load_state_dict")
def restore_partly(module: Any, source: Any) -> None:
    module.load_state_dict(source.state_dict(), False)


@requires("nn.Module.to")
def cast_floats(module: Any, dtype: Any) -> None:
    module.to(dtype=dtype)


@requires("nn.Module.set_submodule")
def replace(module: Any, path: tuple[Any, ...], new: Any) -> None:
    module.set_submodule(".".join(map(str, path)), new)


@requires("nn.Module.train")
def set_mode(module: Any, training: bool) -> None:
    module.train() if training else module.eval()


def mode_of(module: Any) -> Any:
    return module.training


def trainable(module: Any) -> Any:
    return [weight for weight in module.parameters() if weight.requires_grad]


@requires("nn.Module.requires_grad_")
def freeze(module: Any) -> None:
    module.requires_grad_(requires_grad=False)


@requires("nn.Module.requires_grad_")
def unfreeze(module: Any) -> None:
    module.requires_grad_()
