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
# The processor's own prefetcher stops at each page's end, and the kernel leaves it too few loads.
_PREFETCH_BYTES = 4096
# A cast that touches more than this would push its own results out of the cache anyway.
_STREAM_BYTES = 1 << 24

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


def _steps(program: Program) -> str:
    """Instructions that take `%word` to `%result`. V stands for the vector type."""
    templates: dict[Primitive, str] = {
        "add": "%{name} = add V {0}, {1}",
        "sub": "%{name} = sub V {0}, {1}",
        "and": "%{name} = and V {0}, {1}",
        "or": "%{name} = or V {0}, {1}",
        "xor": "%{name} = xor V {0}, {1}",
        "shl": "%{name} = shl V {0}, {1}",
        "shr": "%{name} = lshr V {0}, {1}",
        "min": "%{name} = call V @llvm.umin(V {0}, V {1})",
        "max": "%{name} = call V @llvm.umax(V {0}, V {1})",
        "clz": "%{name} = call V @llvm.ctlz(V {0}, i1 false)",
        "if_less": "%{name}.less = icmp ult V {0}, {1}\n"
        f"%{{name}} = select <{LANES} x i1> %{{name}}.less, V {{2}}, V {{3}}",
    }
    printer = _Instructions(templates, lambda value: f"splat (i{program.width} {value})")
    result = program.run(printer, "%word")
    return "\n".join([*printer.statements, f"%result = bitcast V {result} to V"])


def _assembly(program: Program, source_bits: int, target_bits: int) -> str:
    """A loop over `count` words, at least LANES of them.

    Rounds overlap in place of scalar loops: the second steps back to an aligned address, and the
    last steps back to end with the arrays. If `stream` is 1, aligned stores go around the cache.
    """
    stored, alignment = f"<{LANES} x i{target_bits}> %stored", min(LANES * target_bits // 8, 64)
    prefetches = "\n".join(
        f"%soon{line} = getelementptr i8, ptr %from, i64 {_PREFETCH_BYTES + line}\n"
        f"call void @llvm.prefetch(ptr %soon{line}, i32 0, i32 3, i32 1)"
        for line in range(0, LANES * source_bits // 8, 64)
    )
    return f"""
        define void @convert(ptr %words, ptr %results, i64 %count, i64 %stream) nounwind {{
        entry:
            %last = sub i64 %count, {LANES}
            br label %loop
        loop:
            %at = phi i64 [0, %entry], [%next, %advance]
            %from = getelementptr i{source_bits}, ptr %words, i64 %at
            {prefetches}
            %loaded = load <{LANES} x i{source_bits}>, ptr %from, align 1
            {_resize("word", "loaded", source_bits, program.width)}
            {_steps(program)}
            {_resize("stored", "result", program.width, target_bits)}
            %to = getelementptr i{target_bits}, ptr %results, i64 %at
            %address = ptrtoint ptr %to to i64
            %skew = urem i64 %address, {alignment}
            %streaming = icmp ult i64 %skew, %stream
            br i1 %streaming, label %around, label %through
        around:
            store {stored}, ptr %to, align {alignment}, !nontemporal !{{i32 1}}
            br label %advance
        through:
            store {stored}, ptr %to, align 1
            br label %advance
        advance:
            %back = udiv i64 %skew, {target_bits // 8}
            %stride = sub i64 {LANES}, %back
            %ahead = add i64 %at, %stride
            %next = call i64 @llvm.umin(i64 %ahead, i64 %last)
            %done = icmp eq i64 %at, %last
            br i1 %done, label %exit, label %loop
        exit:
            fence seq_cst
            ret void
        }}
    """.replace("V", f"<{LANES} x i{program.width}>")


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
        signature = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 2, *[ctypes.c_uint64] * 2)
        self._function = signature(self._engine.get_function_address("convert"))

    def __call__(self, words: np.ndarray, results: np.ndarray, stream: bool) -> None:
        self._function(words.ctypes.data, results.ctypes.data, words.size, stream)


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
    stream = words.nbytes + results.nbytes > _STREAM_BYTES
    in_parts(words.size, lambda part: loop(words[part], results[part], stream))
