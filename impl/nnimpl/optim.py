"""Stochastic gradient descent."""

from collections.abc import Callable, Iterable
from typing import Any

from nnimpl.tensors import Tensor
from nnimpl.tensors.autograd import no_grad
from nnimpl.tensors.devices import synchronize
from nnimpl.tensors.writing import add_scaled

__all__ = ["SGD"]


class SGD:
    """`params` holds tensors, or groups: dicts of "params" and options that differ for them."""

    def __init__(
        self,
        params: Iterable[Tensor] | Iterable[dict[str, Any]],
        lr: float = 1e-3,
        momentum: float = 0.0,
        dampening: float = 0.0,
        weight_decay: float = 0.0,
        nesterov: bool = False,
    ) -> None:
        if isinstance(params, Tensor):
            raise TypeError("SGD takes an iterable of tensors, not one tensor")
        given: list[Any] = list(params)
        if not given:
            raise ValueError("SGD got no parameters")
        self.defaults = {
            "lr": lr,
            "momentum": momentum,
            "dampening": dampening,
            "weight_decay": weight_decay,
            "nesterov": nesterov,
        }
        self.param_groups: list[dict[str, Any]] = []
        self.state: dict[Tensor, dict[str, Tensor]] = {}
        for group in given if isinstance(given[0], dict) else [{"params": given}]:
            self.add_param_group(group)

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        group = {**self.defaults, **param_group}
        listed = param_group["params"]
        parameters = [listed] if isinstance(listed, Tensor) else list(listed)
        for parameter in parameters:
            if not isinstance(parameter, Tensor):
                raise TypeError(f"SGD optimizes tensors, not {type(parameter).__name__}")
            if not parameter.is_leaf:
                raise ValueError("SGD cannot optimize the result of an operation; give it the leaf")
        if not set(parameters).isdisjoint(p for old in self.param_groups for p in old["params"]):
            raise ValueError("a parameter is in two groups")
        for option in ("lr", "momentum", "weight_decay"):
            if not group[option] >= 0:
                raise ValueError(f"{option} cannot be {group[option]}")
        if group["nesterov"] and (not group["momentum"] or group["dampening"]):
            raise ValueError("nesterov needs momentum, and no dampening")
        # A tied parameter that is listed twice still takes one step.
        self.param_groups.append({**group, "params": list(dict.fromkeys(parameters))})

    def zero_grad(self, set_to_none: bool = True) -> None:
        for group in self.param_groups:
            for parameter in group["params"]:
                if set_to_none:
                    parameter.grad = None
                elif parameter.grad is not None:
                    parameter.grad.detach().zero_()

    def step(self, closure: Callable[[], Tensor] | None = None) -> Tensor | None:
        loss = None if closure is None else closure()
        with no_grad():
            for group in self.param_groups:
                for parameter in group["params"]:
                    if (gradient := parameter._grad) is not None:
                        direction = self._direction(parameter, gradient, group)
                        add_scaled(parameter, direction, -group["lr"])
        synchronize()  # or a lazy device's work, and its memory, would pile up over many steps
        return loss

    def _direction(self, parameter: Tensor, gradient: Tensor, group: dict[str, Any]) -> Tensor:
        if group["weight_decay"]:
            gradient = gradient.add(parameter, alpha=group["weight_decay"])
        if not (momentum := group["momentum"]):
            return gradient
        if parameter in self.state:
            # The parameter may have been cast or moved since the last step.
            earlier = self.state[parameter]["momentum_buffer"].to(gradient)
            velocity = (earlier * momentum).add(gradient, alpha=1 - group["dampening"])
        else:
            velocity = gradient.clone()
        self.state[parameter] = {"momentum_buffer": velocity}
        return gradient.add(velocity, alpha=momentum) if group["nesterov"] else velocity
