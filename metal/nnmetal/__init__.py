"""The Metal device of nnimpl, on MLX."""
