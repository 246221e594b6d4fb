"""The kernel on Python ints, for a handful of values: each numpy call would cost more than all."""

from collections.abc import Callable

from nnimpl.numbers.words import Primitive, Printer, Program


def function_of(program: Program) -> Callable[[int], int]:
    mask = (1 << program.width) - 1
    expressions: dict[Primitive, str] = {
        "add": f"{{0}} + {{1}} & {mask}",
        "sub": f"{{0}} - {{1}} & {mask}",
        "mul": f"{{0}} * {{1}} & {mask}",
        "and": "{0} & {1}",
        "or": "{0} | {1}",
        "xor": "{0} ^ {1}",
        "shl": f"{{0}} << {{1}} & {mask}",
        "shr": "{0} >> {1}",
        "min": "{0} if {0} < {1} else {1}",
        "max": "{1} if {0} < {1} else {0}",
        "clz": f"{program.width} - ({{0}}).bit_length()",
        "if_less": "{2} if {0} < {1} else {3}",
    }
    printer = Printer({key: "{name} = " + text for key, text in expressions.items()}, str)
    result = program.run(printer, "word")
    defined: dict[str, Callable[[int], int]] = {}
    exec("\n    ".join(["def convert(word):", *printer.statements, f"return {result}"]), defined)
    return defined["convert"]
