"""What the rules work on: the heap, the operations, and the outcome of one step."""
