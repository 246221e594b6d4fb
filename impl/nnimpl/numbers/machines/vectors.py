"""The kernel on LLVM vectors, compiled for this processor on first use, for large inputs."""

import ctypes
import os
import threading
from functools import lru_cache

import llvmlite.binding as llvm
import numpy as np

from nnimpl.numbers.threads import in_parts
from nnimpl.numbers.words import Primitive, Printer, Program

LANES = 32

# A fork waits for a compilation to end, or the child would inherit LLVM's locks held.
_compiling = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_compiling.acquire,
        after_in_parent=_compiling.release,
        after_in_child=_compiling.release,
    )


def _resize(name: str, value: str, old_bits: int, new_bits: int) -> str:
    change = "zext" if old_bits < new_bits else "trunc" if old_bits > new_bits else "bitcast"
    return f"%{name} = {change} <{LANES} x i{old_bits}> %{value} to <{LANES} x i{new_bits}>"


class _Instructions(Printer):
    def apply(self, primitive: Primitive, *operands: str) -> str:
        return "%" + super().apply(primitive, *operands)


def _assembly(program: Program, source_bits: int, target_bits: int) -> str:
    """A loop over `count` words, at least LANES. Its last round overlaps the one before."""
    lane = f"i{program.width}"
    vector, suffix = f"<{LANES} x {lane}>", f"v{LANES}{lane}"
    plain: dict[Primitive, str] = {"add": "add", "sub": "sub", "and": "and", "or": "or"}
    plain |= {"xor": "xor", "shl": "shl", "shr": "lshr"}
    templates = {key: f"%{{name}} = {code} V {{0}}, {{1}}" for key, code in plain.items()}
    templates["min"] = f"%{{name}} = call V @llvm.umin.{suffix}(V {{0}}, V {{1}})"
    templates["max"] = f"%{{name}} = call V @llvm.umax.{suffix}(V {{0}}, V {{1}})"
    templates["clz"] = f"%{{name}} = call V @llvm.ctlz.{suffix}(V {{0}}, i1 false)"
    templates["if_less"] = (
        "%{name}.less = icmp ult V {0}, {1}\n"
        f"%{{name}} = select <{LANES} x i1> %{{name}}.less, V {{2}}, V {{3}}"
    )
    printer = _Instructions(templates, lambda value: f"splat ({lane} {value})")
    result = program.run(printer, "%word")
    body = "\n".join(printer.statements)
    return f"""
        declare V @llvm.umin.{suffix}(V, V)
        declare V @llvm.umax.{suffix}(V, V)
        declare V @llvm.ctlz.{suffix}(V, i1)

        define void @convert(ptr noalias %words, ptr noalias %results, i64 %count) nounwind {{
        entry:
            %last = sub i64 %count, {LANES}
            br label %loop
        loop:
            %at = phi i64 [0, %entry], [%next, %loop]
            %from = getelementptr i{source_bits}, ptr %words, i64 %at
            %loaded = load <{LANES} x i{source_bits}>, ptr %from, align 1
            {_resize("word", "loaded", source_bits, program.width)}
            {body}
            %result = bitcast V {result} to V
            {_resize("stored", "result", program.width, target_bits)}
            %to = getelementptr i{target_bits}, ptr %results, i64 %at
            store <{LANES} x i{target_bits}> %stored, ptr %to, align 1
            %ahead = add i64 %at, {LANES}
            %whole = icmp ult i64 %ahead, %last
            %next = select i1 %whole, i64 %ahead, i64 %last
            %done = icmp eq i64 %at, %last
            br i1 %done, label %exit, label %loop
        exit:
            ret void
        }}
    """.replace("V", vector)


class _Loop:
    """Machine code, which lives as long as this object does."""

    def __init__(self, assembly: str) -> None:
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        processor = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
            cpu=llvm.get_host_cpu_name(), features=llvm.get_host_cpu_features().flatten(), jit=True
        )
        self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(assembly), processor)
        self._engine.finalize_object()
        signature = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_uint64)
        self._function = signature(self._engine.get_function_address("convert"))

    def __call__(self, words: np.ndarray, results: np.ndarray) -> None:
        self._function(words.ctypes.data, results.ctypes.data, words.size)


@lru_cache(maxsize=256)
def _compiled(program: Program, source_bits: int, target_bits: int) -> _Loop:
    return _Loop(_assembly(program, source_bits, target_bits))


def run(program: Program, words: np.ndarray, results: np.ndarray) -> None:
    """Fill `results` from `words`: flat, contiguous, separate unsigned arrays of one length."""
    contiguous = words.flags.c_contiguous and results.flags.carray
    if not contiguous or not LANES <= words.size == results.size:
        raise ValueError(f"the compiled loop needs contiguous arrays of one size, {LANES} or more")
    with _compiling:
        loop = _compiled(program, 8 * words.itemsize, 8 * results.itemsize)
    in_parts(words.size, lambda part: loop(words[part], results[part]))
