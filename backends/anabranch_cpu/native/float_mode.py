"""LLVM IR that reads and sets a thread's floating-point mode, for each family of processors."""

from __future__ import annotations

_X86_64 = """
declare void @llvm.x86.sse.stmxcsr(ptr)
declare void @llvm.x86.sse.ldmxcsr(ptr)
define i64 @float_mode() {
  %word = alloca i32
  call void @llvm.x86.sse.stmxcsr(ptr %word)
  %register = load i32, ptr %word
  %change = xor i32 %register, u0x1F80
  %mode = zext i32 %change to i64
  ret i64 %mode
}
define void @set_float_mode(i64 %mode) {
  %word = alloca i32
  %change = trunc i64 %mode to i32
  %register = xor i32 %change, u0x1F80
  store i32 %register, ptr %word
  call void @llvm.x86.sse.ldmxcsr(ptr %word)
  ret void
}
define i1 @is_default_float_mode(i64 %mode) {
  %default = icmp ult i64 %mode, 64  ; the low six bits only record past exceptions
  ret i1 %default
}
"""
_AARCH64 = """
declare i64 @llvm.aarch64.get.fpcr()
declare void @llvm.aarch64.set.fpcr(i64)
define i64 @float_mode() {
  %mode = call i64 @llvm.aarch64.get.fpcr()
  ret i64 %mode
}
define void @set_float_mode(i64 %mode) {
  call void @llvm.aarch64.set.fpcr(i64 %mode)
  ret void
}
define i1 @is_default_float_mode(i64 %mode) {
  %default = icmp eq i64 %mode, 0
  ret i1 %default
}
"""
_OTHERS = """
define i64 @float_mode() { ret i64 0 }
define void @set_float_mode(i64 %mode) { ret void }
define i1 @is_default_float_mode(i64 %mode) { ret i1 true }
"""


def functions(family: str) -> str:
    """Returns the text for a family. Mode 0 is IEEE 754's default: round to nearest, keep subnormals, trap nothing."""
    return {"x86_64": _X86_64, "aarch64": _AARCH64}.get(family, _OTHERS)
