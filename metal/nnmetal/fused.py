"""MLX's fused operations, in place of nnimpl's formulas."""

import mlx.core as mx

from nnimpl.tensors.formulas import LONGEST_PLAIN_SUM, Array, Formulas, Shape


class FusedFormulas(Formulas):
    xp = mx

    def linear(self, rows: Array, weight: Array, bias: Array | None) -> Array:
        if bias is None or rows.dtype != mx.float32:
            return super().linear(rows, weight, bias)
        return mx.addmm(bias, rows, weight.T)

    def standardize(self, rows: Array, eps: float) -> tuple[Array, Array]:
        # What nothing reads is never computed, and only a backward pass reads the spread.
        result, spread = super().standardize(rows, eps)
        if rows.size and rows.shape[1] <= LONGEST_PLAIN_SUM:
            result = mx.fast.layer_norm(rows, None, None, eps)
        return result, spread

    def softmax(self, x: Array, axes: Shape) -> Array:
        return mx.softmax(x, axis=axes)

    def log_sum_exp(self, x: Array, axes: Shape) -> Array:
        return mx.logsumexp(x, axis=axes, keepdims=True)
