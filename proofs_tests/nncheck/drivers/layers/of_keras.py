"""Keras's own layers that have weights or a generator. Each has some argument off its default,
since a copy rebuilds a layer from its config. The numpy backend has no gradients."""

import copy
import pickle
import tempfile
from typing import Any

import keras
import numpy as np
from keras import layers as kl

from nncheck.drivers.support import ramp

ROWS, SEQUENCE = "ramp(4, 3)", "ramp(2, 4, 3)"


def halved(weight: Any) -> Any:
    return weight / 2


class Optional(kl.Layer):
    """Keras builds its child by a call on symbols, of which one is None."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.dense = kl.Dense(2)

    def call(self, inputs: Any) -> Any:
        return self.dense(inputs[0])


def seed(n: int) -> None:
    keras.utils.get_custom_objects().update(halved=halved, Optional=Optional)
    keras.utils.set_random_seed(n)


def build(layer: Any, inputs: list[Any]) -> None:
    def symbol(x: Any) -> Any:
        return None if x is None else keras.KerasTensor(x.shape, x.dtype.name)

    layer(*(list(map(symbol, x)) if isinstance(x, list) else symbol(x) for x in inputs))


def results_of(layer: Any, inputs: list[Any], training: bool) -> Any:
    """No checkpoint holds a generator's state, so each call starts from the same."""
    for state in (v for v in layer.variables if "seed_generator" in v.path):
        state.assign([0, 0])
    output = layer(*inputs, training=training)
    return [
        (a.dtype.name, a.shape, a.tobytes()) for a in map(np.asarray, keras.tree.flatten(output))
    ]


def train_step(layer: Any, inputs: list[Any]) -> None:
    results_of(layer, inputs, True)
    for weight in layer.trainable_weights:
        weight.assign_add(ramp(*weight.shape) / 8)


def copied_layer(layer: Any) -> Any:
    return copy.deepcopy(layer)


def copied_layer_by_pickle(layer: Any) -> Any:
    return pickle.loads(pickle.dumps(layer))


def copied_layer_by_config(layer: Any) -> Any:
    twin = kl.deserialize(kl.serialize(layer))
    twin.set_weights(layer.get_weights())
    return twin


def copied_layer_by_file(layer: Any) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        keras.saving.save_model(layer, f"{folder}/layer.keras")
        return keras.saving.load_model(f"{folder}/layer.keras")


def layers() -> dict[str, str]:
    pair, labels = f"{SEQUENCE}, {SEQUENCE}", "np.array([[0, 2, 1, 2]], 'int32')"
    found = {
        "Dense(2, 'tanh', kernel_constraint=halved)": ROWS,
        "Dense(2, use_bias=False, lora_rank=1)": ROWS,
        "EinsumDense('ab,bc->ac', (2,), 'tanh', 'c')": ROWS,
        "TernaryDense(2)": ROWS,
        "Embedding(3, 2, mask_zero=True)": labels,
        "ReversibleEmbedding(3, 2, tie_weights=False)": labels,
        "BatchNormalization(momentum=0.5, epsilon=0.1)": ROWS,
        **{f"{name}Normalization(epsilon=0.1)": ROWS for name in ("Layer", "RMS")},
        "GroupNormalization(1, epsilon=0.1)": ROWS,
        "Normalization(mean=[1, 2, 3], variance=[3, 2, 1], invert=True)": ROWS,
        "SpectralNormalization(kl.Dense(2), power_iterations=2)": ROWS,
        "PReLU(shared_axes=[1])": SEQUENCE,
        **{f"{name}Dropout(0.4)": ROWS for name in ("", "Alpha", "Gaussian")},
        "GaussianNoise(0.4)": ROWS,
        **{
            f"{name}(2, 'sigmoid', dropout=0.4, go_backwards=True)": SEQUENCE
            for name in ("SimpleRNN", "GRU", "LSTM")
        },
        "RNN([kl.GRUCell(2), kl.LSTMCell(2), kl.SimpleRNNCell(2)], True)": SEQUENCE,
        "Bidirectional(kl.SimpleRNN(2), 'sum')": SEQUENCE,
        "TimeDistributed(kl.Dense(2))": SEQUENCE,
        "ConvLSTM1D(2, 2, padding='same')": "ramp(1, 2, 4, 3)",
        "MultiHeadAttention(2, 2, 3, 0.4, output_shape=(2,))": pair,
        "GroupQueryAttention(2, 2, 1, 0.4)": pair,
        "Attention(True, 'concat', 0.4)": f"[{pair}]",
        "AdditiveAttention(dropout=0.4)": f"[{pair}]",
    }
    for n in (1, 2, 3):
        names = [f"Conv{n}D(2, ", f"Conv{n}DTranspose(2, "]
        names += [f"SeparableConv{n}D(2, ", f"DepthwiseConv{n}D("] * (n < 3)
        sources = [*(f"{name}2, 2, 'same')" for name in names), f"SpatialDropout{n}D(0.4)"]
        found |= dict.fromkeys(sources, f"ramp(1{', 3' * n}, 3)")
    present = {f"kl.{s}": found[s] for s in found if hasattr(kl, s.partition("(")[0])}
    return present | {
        "keras.Sequential([kl.Dense(2), kl.BatchNormalization()])": ROWS,
        "keras.Model(x := keras.Input((3,)), (dense := kl.Dense(3))(dense(x)))": ROWS,
        "Optional()": f"[{ROWS}, None]",
    }
