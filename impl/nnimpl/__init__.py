"""The Module contract, implemented on numpy."""
