"""Equinox's own layers. One with running statistics is a pair of the layer and its `State`."""

from functools import partial
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from equinox import nn

from nncheck.drivers.support import ramp  # noqa: F401

ROW, ROWS = "ramp(3)", "ramp(4, 3)"
KEY = "key=jax.random.PRNGKey(SEED)"


def called(layer: Any, inputs: list[Any]) -> Any:
    """The output, and the layer after the call."""
    key = jax.random.PRNGKey(0)
    if not isinstance(layer, tuple):
        return layer(*inputs, **({} if isinstance(layer, nn.PReLU) else {"key": key})), layer
    run = jax.vmap(partial(layer[0], key=key), (0, None), (0, None), "batch")
    output, state = run(*inputs, layer[1])
    return output, (layer[0], state)


def results_of(layer: Any, inputs: list[Any], training: bool) -> Any:
    output, _ = called(nn.inference_mode(layer, not training), inputs)
    return [np.asarray(a).tobytes() for a in jax.tree_util.tree_leaves(output)]


def gradient(layer: Any, inputs: list[Any]) -> Any:
    def loss(own: Any) -> Any:
        output, _ = called((own, layer[1]) if isinstance(layer, tuple) else own, inputs)
        return sum(jnp.sum((a + 0.5) ** 2) for a in jax.tree_util.tree_leaves(output))

    return eqx.filter_grad(loss)(layer[0] if isinstance(layer, tuple) else layer)


def gradients_of(layer: Any, inputs: list[Any]) -> Any:
    return [np.asarray(a).tobytes() for a in jax.tree_util.tree_leaves(gradient(layer, inputs))]


def train_step(layer: Any, inputs: list[Any]) -> Any:
    steps = jax.tree_util.tree_map(lambda g: -g / 64, gradient(layer, inputs))
    steps = (steps, None) if isinstance(layer, tuple) else steps
    return eqx.apply_updates(called(layer, inputs)[1], steps)


def layers() -> dict[str, str]:
    linear = "nn.Linear(3, 3, KEY)"
    found = {
        linear: ROW,
        "nn.MLP(3, 3, 3, 1, nn.PReLU(), KEY)": ROW,
        "nn.Embedding(3, 3, KEY)": "jnp.array(1)",
        **dict.fromkeys(("nn.LayerNorm(3)", "nn.RMSNorm(3)"), ROW),
        "nn.PReLU()": "ramp(4)",  # its weight acts only on the fourth, which is negative
        "nn.Identity()": ROW,
        "nn.GroupNorm(1, 3)": ROW,
        "nn.Dropout()": ROW,
        "nn.Lambda(abs)": ROW,
        "nn.GRUCell(3, 3, KEY)": f"{ROW}, {ROW}",
        "nn.LSTMCell(3, 3, KEY)": f"{ROW}, ({ROW}, {ROW})",
        "nn.MultiheadAttention(1, 3, dropout_p=0.5, KEY)": f"{ROWS}, {ROWS}, {ROWS}",
        "nn.RotaryPositionalEmbedding(4)": "ramp(3, 4)",
        f"nn.Sequential([{linear}, nn.Dropout()])": ROW,
        f"nn.WeightNorm({linear})": ROW,
        "nn.make_with_state(nn.BatchNorm)(3, 'batch')": ROWS,
        f"nn.make_with_state(nn.SpectralNorm)({linear}, 'weight', KEY)": ROWS,
    }
    for n in (1, 2, 3):
        sources = [f"nn.{name}{n}d(1, 2, 2, KEY)" for name in ("Conv", "ConvTranspose")]
        sources += [f"nn.{a}{name}Pool{n}d(2)" for a in ("", "Adaptive") for name in ("Avg", "Max")]
        found |= dict.fromkeys(sources[: None if n == 1 else 2], f"ramp(1{', 4' * n})")
    return {source.replace("KEY", KEY): inputs for source, inputs in found.items()}
