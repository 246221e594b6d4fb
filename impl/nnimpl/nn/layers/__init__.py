"""Layers, losses and containers, with PyTorch's arguments and key names."""
