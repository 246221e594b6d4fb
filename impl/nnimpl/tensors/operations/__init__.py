"""The differentiable operations, each written once for every device."""
