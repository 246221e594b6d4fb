"""Numbers: formats, the values their words stand for, casts, and checkpoint encodings."""
