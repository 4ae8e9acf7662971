"""Writes a planned program as LLVM IR, with its item loops as explicit vector code."""
