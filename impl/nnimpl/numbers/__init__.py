"""Number formats, the cast kernel and the scalar encodings of checkpoints."""
