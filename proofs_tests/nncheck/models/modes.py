"""What a model must do in eval mode and in training mode, and between the two."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from nncheck.models.instances import Problems, Subject, in_mode, raised
from nncheck.models.layer_calls import Observer, disagreement, raising_layer, traced
from nncheck.models.methods import depends_on_mode
from nncheck.models.round_trips import snapshot
from nncheck.models.slots import distinct_modules, joined, own_slots, slots
from nncheck.models.values import (
    Leaves,
    arrays_in,
    difference,
    first_difference,
    is_float,
    leaves,
    wide,
)


def eval_failure(subject: Subject) -> Problems:
    model = subject.ready()
    try:
        subject.call(in_mode(model, False))
    except Exception as error:
        yield raising_layer(subject, model), f"{raised(error)}, in eval mode"


def why_not_trainable(subject: Subject) -> str:
    """Empty if the user's function runs the model in training mode."""
    model = in_mode(subject.ready(), True)
    was_training = model.training
    try:
        subject.call(model)
    except Exception as error:
        return f"in training mode the function {raised(error)}"
    return "the function puts the model in eval mode" if was_training and not model.training else ""


def flags(subject: Subject) -> Problems:
    """`eval()` reaches every layer that asks for the mode, and `train()` undoes it."""
    model = subject.build()
    modules = distinct_modules(in_mode(model, True))
    before = {path: module.training for path, module in modules.items()}
    trained = {
        path for path, slot in slots(subject.driver, model).items() if slot.tensor.requires_grad
    }
    asking = [path for path, module in modules.items() if depends_on_mode(subject.driver, module)]
    model.eval()
    for path in asking:
        if modules[path].training:
            yield path, "stays in training mode after eval()"
    model.train()
    for path in asking:
        if before[path] and not modules[path].training:
            yield path, "stays in eval mode after eval() and train()"
    for path, slot in slots(subject.driver, model).items():
        if path in trained and not slot.tensor.requires_grad:
            yield path, "no longer requires a gradient after eval() and train()"


def finite_outputs(subject: Subject, can_train: bool) -> Problems:
    for training in (False, True)[: 1 + can_train]:
        mode = "training" if training else "eval"
        output = subject.output(in_mode(subject.ready(), training))
        for path, values in _floats(output):
            if count := np.count_nonzero(~np.isfinite(values)):
                layer = _first_not_finite(subject, in_mode(subject.ready(), training))
                share = f"{count:,} of {values.size:,} values of the output{path}"
                yield layer, f"is the first to give NaN or Inf; in {mode} mode {share} are so"
                return


def _floats(found: Leaves) -> Iterator[tuple[str, Any]]:
    return ((path, wide(values)) for path, values in arrays_in(found).items() if is_float(values))


def _first_not_finite(subject: Subject, model: Any) -> str:
    with traced(subject, model) as trace:
        subject.call(model)
    # Minus infinity is the last suspect, since masks are made of it.
    for is_wrong in (lambda values: np.isnan(values) | (values == np.inf), np.isinf):
        for passage in trace.passages.values():
            if any(is_wrong(values).any() for _, values in _floats(passage.values)):
                return passage.maker
    return ""


def eval_repeats(subject: Subject) -> Problems:
    """Two calls in eval mode agree, though the random generators differ between them."""
    draws_input = _draws_its_input(subject)

    def experiment(observe: Observer) -> tuple[Leaves, Leaves]:
        model = in_mode(subject.stepped(subject.ready()), False)
        first = observe(model, 0)
        if not draws_input:
            return first, observe(model, 1)
        with model.register_forward_pre_hook(lambda *_: subject.seed(1)):
            return first, observe(model, 0)

    if found := disagreement(subject, experiment):
        model = in_mode(subject.stepped(subject.ready()), False)
        cause = (
            "keeps state from one call to the next"
            if first_difference(subject.output(model), subject.output(model))
            else "draws random numbers (F.dropout needs training=self.training)"
        )
        yield found[0], f"in eval mode it {cause}: on a second call {found[1]}"


def _draws_its_input(subject: Subject) -> bool:
    """Whether the user's function makes a random input, which is no fault of the model."""
    model, inputs = in_mode(subject.ready(), False), []
    with (
        suppress(RuntimeError),
        model.register_forward_pre_hook(
            lambda _, *given: inputs.append(leaves(subject.driver, given)), with_kwargs=True
        ),
    ):
        subject.call(model, 0)
        count = len(inputs)
        subject.call(model, 1)
        return bool(count and first_difference(inputs[0], inputs[count]))
    return False


def training_step(subject: Subject, model: Any) -> set[str] | None:
    """A forward and a backward pass. It gives the parameters that got a gradient, if any did."""
    pending, total = [subject.call(model)], None
    for part in pending:
        if isinstance(part, dict | list | tuple):
            pending += part.values() if isinstance(part, dict) else part
        elif isinstance(part, subject.driver.package.Tensor) and part.requires_grad:
            total = part.abs().sum() if total is None else total + part.abs().sum()
    if total is None:
        return None
    total.backward()
    found = slots(subject.driver, model)
    reached = {path for path, s in found.items() if s.is_parameter and s.tensor.grad is not None}
    for path in reached:
        found[path].tensor.grad = None
    return reached


def _after_validation(subject: Subject, validates: bool) -> Any:
    """An instance in training mode, which may first have been run as a trainer validates one."""
    model, package = in_mode(subject.stepped(subject.ready()), True), subject.driver.package
    if validates:
        model.eval()
        with getattr(package, "inference_mode", package.no_grad)():
            subject.call(model, 1)
        model.train()
    return model


def eval_spell(subject: Subject) -> Problems:
    """Training goes on after a spell in eval mode as it would have without one."""
    after = "after a spell in eval mode"

    def experiment(observe: Observer, validates: bool = True) -> tuple[Leaves, Leaves]:
        first = observe(_after_validation(subject, False), 0)
        return first, observe(_after_validation(subject, validates), 0)

    plain, validated = _after_validation(subject, False), _after_validation(subject, True)
    try:
        results = subject.output(plain), subject.output(validated)
    except Exception as error:
        yield raising_layer(subject, _after_validation(subject, True)), f"{raised(error)}, {after}"
        return
    if first_difference(*results):
        # Instances that differ under one seed say nothing about modes.
        if not first_difference(*experiment(subject.output, False)) and (
            found := disagreement(subject, experiment)
        ):
            yield found[0], f"trains differently {after}: {found[1]}"
        return
    expected = snapshot(subject.driver, plain, saved_only=True)
    for path, values in snapshot(subject.driver, validated, saved_only=True).items():
        if path in expected and (how := difference(expected[path], values, exact=False)):
            control = _after_validation(subject, False)
            subject.call(control)
            if not difference(expected[path], snapshot(subject.driver, control, True)[path], False):
                yield path, f"is changed in eval mode: it {how} {after}"
    yield from _gradients(subject, after)


def _gradients(subject: Subject, after: str) -> Problems:
    try:
        expected = training_step(subject, _after_validation(subject, False)) or set()
    except Exception:
        return  # An output need not have a derivative.
    reached = training_step(subject, _after_validation(subject, True)) or set()
    yield from ((path, f"gets no gradient {after}") for path in sorted(expected - reached))


def frozen_statistics(subject: Subject) -> Problems:
    """A layer that was built frozen, in a model that trains, is still so after `train()`."""
    model = subject.ready()
    frozen = [
        joined(path, name)
        for path, module in distinct_modules(model).items()
        if model.training and not module.training
        for own in [own_slots(subject.driver, module)]
        if not any(slot.tensor.requires_grad for slot in own.values())
        for name in own
    ]
    if frozen:
        before = snapshot(subject.driver, model, saved_only=True)
        subject.call(in_mode(in_mode(model, False), True))
        for path, values in snapshot(subject.driver, model, saved_only=True).items():
            if path in frozen and path in before and difference(before[path], values):
                problem = "was built frozen and in eval mode, but changes after eval() and train()"
                yield path, f"{problem}; override train() to keep its layer in eval mode"
