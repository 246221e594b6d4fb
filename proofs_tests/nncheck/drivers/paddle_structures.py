"""Structures in Paddle's own names, for a release from before it took PyTorch's."""

import copy
from typing import Any

import paddle
from paddle import nn


class Model(nn.Layer):
    def __init__(self, label: int, **members: Any) -> None:
        super().__init__()
        self.label = label
        for name, member in members.items():
            if type(member) is paddle.Tensor:
                self.register_buffer(name, member)
            else:
                setattr(self, name, member)

    def forward(self, labels: list[int]) -> list[int]:
        return [*labels, self.label]


def model_of(label: int, **members: Any) -> Any:
    return Model(label, **members)


def parameter(t: Any) -> Any:
    weight = paddle.create_parameter(t.shape, t.dtype)
    weight.set_value(t)
    return weight


def buffer(t: Any) -> Any:
    return t


def list_of(members: list[Any]) -> Any:
    return nn.LayerList(members)


def dict_of(members: dict[str, Any]) -> Any:
    return nn.LayerDict(members)


def sequential_of(layers: list[Any]) -> Any:
    return nn.Sequential(*layers)


def call_order(sequential: Any) -> Any:
    return sequential([])


def named_parameters(module: Any) -> Any:
    return list(module.named_parameters())


def named_buffers(module: Any) -> Any:
    return list(module.named_buffers())


def named_modules(module: Any) -> Any:
    return list(module.named_sublayers(include_self=True))


def named_children(module: Any) -> Any:
    return list(module.named_children())


def restore_partly(module: Any, source: Any) -> None:
    module.set_state_dict(source.state_dict())


def copied(module: Any) -> Any:
    return copy.deepcopy(module)


def cast_floats(module: Any, dtype: Any) -> None:
    module.to(dtype=dtype)


def set_mode(module: Any, training: bool) -> None:
    module.train() if training else module.eval()


def mode_of(module: Any) -> Any:
    return module.training
