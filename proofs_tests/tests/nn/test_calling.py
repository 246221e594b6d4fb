import warnings
from types import SimpleNamespace

import pytest

import nnimpl
from nnimpl import nn


class Scale(nn.Module):
    def forward(self, x, by=2):
        return x * by


def fail(*_):
    raise LookupError("the original")


def test_hooks_replace_arguments_and_outputs_in_order():
    module = Scale()
    module.register_forward_pre_hook(lambda _, args: args[0] + 1)
    module.register_forward_pre_hook(
        lambda _, args, kwargs: ((args[0] * 10,), {"by": 3}), prepend=True, with_kwargs=True
    )
    module.register_forward_hook(lambda _, args, kwargs, out: (args, kwargs, out), with_kwargs=True)
    with module.register_forward_hook(lambda _, args, out: -out, prepend=True) as handle:
        assert module(1) == ((11,), {"by": 3}, -33)
    handle.remove()
    assert module(1)[2] == 33
    assert module.forward(1) == 2


def test_a_hook_removed_before_its_turn_is_skipped_and_a_new_one_waits():
    module, seen = Scale(), []

    def first(*_):
        second.remove()
        module.register_forward_hook(lambda *_: seen.append("added"))

    module.register_forward_hook(first)
    second = module.register_forward_hook(fail, with_kwargs=True)
    module(1)
    assert seen == []
    module(1)
    assert seen == ["added"]


def test_always_call_hooks_run_once_after_a_failure():
    module, seen = Scale(), []
    module.register_forward_hook(lambda *_: seen.append("early"), always_call=True)
    module.register_forward_hook(fail)
    module.register_forward_hook(lambda *_: seen.append("ordinary"))
    module.register_forward_hook(lambda _, args, out: seen.append(out), always_call=True)
    with pytest.raises(LookupError):
        module(1)
    module.register_forward_pre_hook(fail)
    with pytest.raises(LookupError):
        module(1)
    assert seen == ["early", 2, "early", None]


def test_an_always_call_hook_never_hides_the_original_error():
    module = Scale()
    module.register_forward_pre_hook(fail)
    module.register_forward_hook(lambda *_: 1 / 0, always_call=True)
    with pytest.warns(UserWarning, match="ZeroDivisionError"), pytest.raises(LookupError):
        module(1)
    with warnings.catch_warnings(action="error"), pytest.raises(LookupError):
        module(1)


def test_misuse_is_named():
    with pytest.raises(NotImplementedError, match="Module does not define forward"):
        nn.Module()()
    with pytest.raises(TypeError, match="callable"):
        Scale().register_forward_hook(3)
    module = Scale()
    module.register_forward_pre_hook(lambda *_: 3, with_kwargs=True)
    with pytest.raises(RuntimeError, match=r"\(args, kwargs\)"):
        module(1)


def backward_story(library, trained):
    class Pair(library.nn.Module):
        def forward(self, x, factor, y):
            return x * y * self.weight * factor, "label", y * self.weight

    def plain(gradients):
        return [None if gradient is None else gradient.tolist() for gradient in gradients]

    def tripled(gradients):
        return tuple(None if gradient is None else gradient * 3 for gradient in gradients)

    module, seen = Pair(), []
    module.weight = library.nn.Parameter(library.tensor([5.0]))
    module.register_forward_hook(lambda _, args, out: (out[0] * 7, *out[1:]))
    module.register_full_backward_hook(lambda _, *both: seen.extend(map(plain, both)))
    module.register_full_backward_hook(lambda _, into, out: tripled(into), prepend=True)
    module.register_full_backward_pre_hook(lambda _, out: tripled(out))
    x, y = (library.tensor([2.0], requires_grad=flag) for flag in trained)
    first, _, second = module(x, 11, y)
    (first + second * 2).sum().backward()
    return seen, plain([x.grad, y.grad, module.weight.grad])


@pytest.mark.filterwarnings("ignore:Full backward hook is firing")
@pytest.mark.parametrize("trained", [(True, True), (True, False), (False, False)])
def test_backward_hooks_agree_with_pytorch(trained, torch):
    story = backward_story(nnimpl, trained)
    assert len(story[0]) == 2
    assert story == backward_story(torch, trained)


@pytest.mark.parametrize("wrong", [(), (nnimpl.ones(3, 2),)])
def test_a_backward_hook_cannot_change_the_count_or_shape_of_gradients(wrong):
    module = Scale()
    module.register_backward_hook(lambda *_: wrong)
    with pytest.raises(RuntimeError, match="backward hook"):
        module(nnimpl.ones(2, requires_grad=True)).sum().backward()


def test_a_call_keeps_the_backward_hooks_it_began_with(fw):
    module, x = fw.nn.Identity(), fw.ones(1, requires_grad=True)
    with module.register_full_backward_hook(lambda _, into, out: (into[0] * 10,)):
        output = module(x)
    (output + module(x)).backward()
    assert x.grad.tolist() == [11]


def test_hooks_of_a_nested_sequential_run():
    model = nn.Sequential(nn.Sequential(Scale()), nn.Sequential(Scale()))
    model[1].register_forward_hook(lambda _, args, out: out + 1)
    assert model(1) == 5
    model[0].append(model)
    with pytest.raises(RuntimeError, match="contains itself"):
        model(1)


class Wrapping(nn.Module):
    def forward(self, x, wrap):
        return wrap(x * 2)


@pytest.mark.parametrize("wrap", [lambda y: [3, y], lambda y: {0: 3, 1: y}])
def test_backward_hooks_see_into_a_list_or_dict(wrap):
    module, x, seen = Wrapping(), nnimpl.ones(1).requires_grad_(), []
    module.register_full_backward_pre_hook(lambda _, g: seen.append(g[0]) or (None, g[1] * 5))
    output = module(x, wrap)
    output[1].sum().backward()
    assert (type(output), output[0], seen, x.grad.item()) == (type(wrap(x)), 3, [None], 10)


def test_an_output_that_could_hide_a_tensor_from_backward_hooks_is_refused():
    module, x = Wrapping(), nnimpl.ones(1).requires_grad_()
    module.register_full_backward_hook(print)
    with pytest.raises(TypeError, match="SimpleNamespace"):
        module(x, lambda y: SimpleNamespace(y=y))
    with nnimpl.no_grad():
        assert module(x, lambda y: SimpleNamespace(y=y)).y.item() == 2
