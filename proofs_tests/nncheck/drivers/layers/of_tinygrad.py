"""tinygrad's own layers. The mode is a setting of the process."""

from typing import Any

from tinygrad import Context, Tensor, nn

from nncheck.drivers.support import ramp

ROWS, SEQUENCE, IMAGE = (f"Tensor(ramp({shape}))" for shape in ("2, 2", "2, 2, 2", "1, 2, 2, 2"))


def seed(n: int) -> None:
    Tensor.manual_seed(n)


def called(layer: Any, inputs: list[Any], training: bool) -> Any:
    with Tensor.train(training) if hasattr(Tensor, "train") else Context(TRAINING=training):
        output = layer(*inputs)
    return output[0] if isinstance(output, tuple) else output


def results_of(layer: Any, inputs: list[Any], training: bool) -> Any:
    return called(layer, inputs, training).tolist()


def trained(layer: Any) -> Any:
    found = nn.state.get_state_dict(layer)
    return [t for name, t in found.items() if "weight" in name or "bias" in name]


def gradients_of(layer: Any, inputs: list[Any]) -> Any:
    loss = (called(layer, inputs, True) + 0.5).square().sum()
    return [g.tolist() for g in loss.gradient(*trained(layer))]


def train_step(layer: Any, inputs: list[Any]) -> None:
    """The emulator is slow, so the step is not the gradient's."""
    results_of(layer, inputs, True)
    for weight in trained(layer):
        weight.assign(weight.detach() + Tensor(ramp(*weight.shape))).realize()


def layers() -> dict[str, str]:
    return {
        **dict.fromkeys(("nn.Linear(2, 2)", "nn.LayerNorm(2)", "nn.RMSNorm(2)"), ROWS),
        **dict.fromkeys(("nn.BatchNorm(2)", "nn.LSTMCell(2, 1)"), ROWS),
        **dict.fromkeys(("nn.GroupNorm(1, 2)", "nn.InstanceNorm(2)"), SEQUENCE),
        **dict.fromkeys(("nn.Conv1d(2, 2, 1)", "nn.ConvTranspose1d(2, 2, 1)"), SEQUENCE),
        **dict.fromkeys(("nn.Conv2d(2, 2, 1)", "nn.ConvTranspose2d(2, 2, 1)"), IMAGE),
        "nn.LayerNorm2d(2)": IMAGE,
        "nn.Embedding(2, 2)": "Tensor([1, 0])",
    }
