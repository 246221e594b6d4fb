"""Module operations beside PyTorch and MLX, and how their cost grows with the tree."""

import copy
import pickle
import timeit
from collections import deque
from functools import partial

import mlx.core as mx
import mlx.nn
import torch
from measuring import Row, best_times
from mlx.utils import tree_flatten

import nnimpl

LAYERS = 1000
DEPTH = 2000
REPEATS = 20_000


def stack(library, layers=LAYERS):
    return library.nn.Sequential(*(library.nn.Linear(8, 8) for _ in range(layers)))


def chain(depth):
    model = nnimpl.nn.Linear(8, 8)
    for _ in range(depth):
        model = nnimpl.nn.Sequential(nnimpl.nn.Linear(8, 8), model)
    return model


def checkpoint_of(model):
    return {key: value.clone() for key, value in model.state_dict().items()}


def race(work, peer, ours, theirs, at_least, runs=1, rounds=15):
    our_time, their_time = best_times(ours, theirs, rounds=rounds)
    detail = f"{our_time / runs * 1e6:,.2f} us against {their_time / runs * 1e6:,.2f} us"
    return Row(work, peer, their_time / our_time, at_least=at_least, detail=detail)


def repeated(library, statement):
    layer = library.nn.Linear(8, 8)
    names = {"layer": layer, "weight": layer.weight, "identity": library.nn.Identity()}
    timer = timeit.Timer(statement, globals=names)
    return lambda: timer.timeit(REPEATS)


def single_operations():
    for work, statement, at_least in (
        ("Read a parameter", "layer.weight", 10),
        ("Assign a parameter", "layer.weight = weight", 2),
        ("Call a module without hooks", "identity(weight)", 2),
    ):
        ours, theirs = repeated(nnimpl, statement), repeated(torch, statement)
        yield race(work, "PyTorch", ours, theirs, at_least, runs=REPEATS)


def whole_trees():
    ours, theirs = stack(nnimpl), stack(torch)
    yield race(
        "named_parameters, 1,000 layers",
        "PyTorch",
        lambda: list(ours.named_parameters()),
        lambda: list(theirs.named_parameters()),
        1.5,
        rounds=50,
    )
    work = "state_dict, 1,000 layers"
    yield race(work, "PyTorch", ours.state_dict, theirs.state_dict, 1.5, rounds=50)

    our_weights, their_weights = checkpoint_of(ours), checkpoint_of(theirs)
    in_mlx = stack(mlx)
    mlx_weights = tree_flatten(stack(mlx).parameters())
    mx.eval(in_mlx.parameters(), mlx_weights)

    def load():
        ours.load_state_dict(our_weights)

    work = "load_state_dict, 1,000 layers"
    yield race(work, "PyTorch", load, lambda: theirs.load_state_dict(their_weights), 30)
    yield race(work, "MLX", load, lambda: in_mlx.load_weights(mlx_weights), 2, rounds=50)


def operations(model):
    """Each operation on `model`, ready to run any number of times."""
    weights, input = checkpoint_of(model), nnimpl.zeros(1, 8)
    hooked, assigned = copy.deepcopy(model), copy.deepcopy(model)
    hooked.apply(lambda module: module.register_load_state_dict_pre_hook(lambda *_: None))
    spec = nnimpl.nn.InitSpec(reinit_materialized=True)
    spec.overrides.append((r".*\.weight", nnimpl.nn.InitSpec.normal(0, 0.02)))
    return {
        "named_modules": lambda: deque(model.named_modules(), 0),
        "named_parameters": lambda: deque(model.named_parameters(), 0),
        "state_dict": model.state_dict,
        "load_state_dict": lambda: model.load_state_dict(weights),
        "load_state_dict with assign": lambda: assigned.load_state_dict(weights, assign=True),
        "load_state_dict with hooks": lambda: hooked.load_state_dict(weights),
        "to": lambda: model.double().float(),
        "train": model.train,
        "apply": lambda: model.apply(id),
        "zero_grad": model.zero_grad,
        "init_weights": lambda: model.init_weights(spec, seed=0),
        "call": lambda: model(input),
        "repr": lambda: repr(model),
        "deepcopy": lambda: copy.deepcopy(model),
        "pickle": lambda: pickle.loads(pickle.dumps(model)),
    }


def growth():
    """Linear work takes 10 times as long, and quadratic work 100; caches account for the rest."""
    small, large = (operations(stack(nnimpl, layers)) for layers in (LAYERS, 10 * LAYERS))
    for name in small:
        # timeit pauses the collector, whose passes would measure the heap and not the operation.
        runs = (partial(timeit.timeit, size[name], number=1) for size in (small, large))
        before, after = best_times(*runs, rounds=3)
        detail = f"{after * 1e3:,.1f} ms against {before * 1e3:,.1f} ms"
        work = f"{name}: time at 10,000 layers"
        yield Row(work, "itself at 1,000", after / before, at_most=25, detail=detail)


def depth():
    times = {name: best_times(run, rounds=1)[0] for name, run in operations(chain(DEPTH)).items()}
    slowest = max(times, key=times.get)
    detail = f"all {len(times)} operations ran; this is {slowest}"
    yield Row("Slowest operation on a tree 2,000 deep", "", times[slowest], "s", detail=detail)


def rows():
    yield from single_operations()
    yield from whole_trees()
    yield from growth()
    yield from depth()
