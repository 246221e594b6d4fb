"""ResNet-18 with its real weights, beside the same network in PyTorch."""

import runpy
from functools import partial
from pathlib import Path

import safetensors.torch
import torch
import torch.nn.functional as F
from measuring import Row, best_times
from threadpoolctl import threadpool_info, threadpool_limits

import nnimpl
import nnmetal

EXAMPLE = runpy.run_path(str(Path(__file__).parents[2] / "docs" / "examples" / "resnet18.py"))


def torch_resnet18():
    """The network as a function. It shares only the weights file with the example."""
    state = safetensors.torch.load_file(EXAMPLE["weights_file"]())

    def stage(x, conv, norm, stride):
        weight = state[f"{conv}.weight"]
        x = F.conv2d(x, weight, stride=stride, padding=weight.shape[-1] // 2)
        names = ("running_mean", "running_var", "weight", "bias")
        return F.batch_norm(x, *(state[f"{norm}.{name}"] for name in names))

    def forward(x):
        x = F.max_pool2d(stage(x, "conv1", "bn1", 2).relu(), 3, 2, 1)
        for block in (f"layer{layer}.{index}." for layer in (1, 2, 3, 4) for index in (0, 1)):
            stride = 2 if f"{block}downsample.0.weight" in state else 1
            y = stage(x, f"{block}conv1", f"{block}bn1", stride).relu()
            if stride == 2:
                x = stage(x, f"{block}downsample.0", f"{block}downsample.1", stride)
            x = (stage(y, f"{block}conv2", f"{block}bn2", 1) + x).relu()
        return F.linear(x.mean((2, 3)), state["fc.weight"], state["fc.bias"])

    return forward


def _race(device, threads):
    images = torch.randn(8, 3, 224, 224, generator=torch.Generator().manual_seed(0))
    model, batch = EXAMPLE["pretrained"](device), nnimpl.tensor(images.numpy(), device=device)

    def ours():
        return model(batch).numpy()  # Metal computes nothing until it is read

    theirs, before = partial(torch_resnet18(), images), torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        with threadpool_limits(threads, "blas"), nnimpl.no_grad():
            # Not in turns: each library's idle threads spin for a while, and would slow the other.
            (our_time,), (their_time,) = best_times(ours), best_times(theirs)
    finally:
        torch.set_num_threads(before)
    return their_time / our_time, f"{our_time * 1e3:.0f} ms against {their_time * 1e3:.0f} ms"


def rows():
    blas = [pool for pool in threadpool_info() if pool["user_api"] == "blas"]
    kernels = ", ".join(sorted({pool.get("architecture", pool["internal_api"]) for pool in blas}))
    work, most = "ResNet-18 forward, batch of 8", nnimpl.get_num_threads()
    for threads in sorted({1, most}):
        ratio, times = _race("cpu", threads)
        detail = f"{times}; BLAS kernels: {kernels or 'the system default'}"
        yield Row(f"{work}, threads: {threads}", "PyTorch", ratio, at_least=0.4, detail=detail)
    if nnmetal.has_gpu():
        where = nnmetal.start_anywhere()
        ratio, times = _race("metal", most)
        yield Row(f"{work}, on Metal", "PyTorch on the CPU", ratio, detail=f"{times}; {where}")
