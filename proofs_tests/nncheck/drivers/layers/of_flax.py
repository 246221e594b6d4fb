"""Flax's own layers. Each holds its random generators, so they are part of its state."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from nncheck.drivers.support import ramp  # noqa: F401

ROWS, SEQUENCE = "ramp(4, 3)", "ramp(2, 3, 3)"
RNGS = "rngs=nnx.Rngs(SEED)"


def called(layer: Any, inputs: list[Any]) -> Any:
    with jax.disable_jit():  # or a recurrent layer compiles its loop for every call
        return jax.tree.leaves(layer(*inputs))


def results_of(layer: Any, inputs: list[Any], training: bool) -> Any:
    layer.train() if training else layer.eval()
    return [np.asarray(a).tobytes() for a in called(layer, inputs)]


def gradient(layer: Any, inputs: list[Any]) -> Any:
    def loss(layer: Any) -> Any:
        return sum(jnp.sum((a + 0.5) ** 2) for a in called(layer, inputs))

    layer.train()
    return nnx.grad(loss)(layer)


def gradients_of(layer: Any, inputs: list[Any]) -> Any:
    return [np.asarray(a).tobytes() for a in jax.tree.leaves(gradient(layer, inputs))]


def train_step(layer: Any, inputs: list[Any]) -> None:
    steps = gradient(layer, inputs)
    nnx.update(layer, jax.tree.map(lambda p, g: p - g / 64, nnx.state(layer, nnx.Param), steps))


def layers() -> dict[str, str]:
    linear, cell = f"nnx.Linear(3, 3, {RNGS})", f"nnx.SimpleCell(3, 3, {RNGS})"
    rnn = f"nnx.RNN({cell}, {RNGS})"
    found = {
        "Linear(3, 3, RNGS)": ROWS,
        "LinearGeneral(3, (1, 3), RNGS)": ROWS,
        "Einsum('ab,bc->ac', (3, 3), (3,), RNGS)": ROWS,
        "Embed(3, 3, RNGS)": "jnp.array([0, 2, 1, 2])",
        "Conv(3, 3, 2, RNGS)": SEQUENCE,
        "ConvTranspose(3, 3, 2, RNGS)": SEQUENCE,
        **{f"{name}Norm(3, RNGS)": ROWS for name in ("Batch", "Layer", "RMS")},
        "GroupNorm(3, 1, RNGS)": ROWS,
        "InstanceNorm(3, RNGS)": SEQUENCE,
        "Dropout(0.5, RNGS)": ROWS,
        "PReLU()": ROWS,
        "LoRA(3, 3, 3, RNGS)": ROWS,
        "LoRALinear(3, 3, lora_rank=3, RNGS)": ROWS,
        "MultiHeadAttention(1, 3, dropout_rate=0.5, decode=False, RNGS)": SEQUENCE,
        **{f"{name}Cell(3, 3, RNGS)": f"{ROWS}, {ROWS}" for name in ("Simple", "GRU")},
        **{
            f"{name}LSTMCell(3, 3, RNGS)": f"({ROWS}, {ROWS}), {ROWS}" for name in ("", "Optimized")
        },
        f"RNN({cell}, RNGS)": SEQUENCE,
        f"Bidirectional({rnn}, {rnn}, RNGS)": SEQUENCE,
        f"SpectralNorm({linear}, RNGS)": ROWS,
        f"WeightNorm({linear}, RNGS)": ROWS,
        f"Sequential({linear}, nnx.relu, nnx.BatchNorm(3, RNGS))": ROWS,
    }
    present = (source for source in found if hasattr(nnx, source.partition("(")[0]))
    return {f"nnx.{source}".replace("RNGS", RNGS): found[source] for source in present}
