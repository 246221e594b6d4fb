"""What the checkpoint commands work out: audits, conversions and differences."""
