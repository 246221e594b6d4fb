"""What a tree of modules holds: saving, loading, moving and initialising its slots."""
