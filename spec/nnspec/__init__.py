"""The executable specification of the Module contract. Imports the standard library only.

Start reading at `nnspec.stepping`.
"""
