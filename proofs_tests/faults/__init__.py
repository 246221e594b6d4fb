"""What the check would miss: faults planted into nnimpl by hand and by mutmut."""
