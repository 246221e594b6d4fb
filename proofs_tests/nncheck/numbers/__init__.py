"""Casts as the harness sees them: hard inputs, readable words, diagnoses and sweeps."""
