"""What PyTorch, JAX and pandas cannot say of their arrays through a protocol. None of them is imported here."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

from anabranch.errors import Error, UnsupportedError
from anabranch.runtime.memory import host_borrows


def is_tensor(obj: object) -> bool:
    return isinstance(obj, getattr(sys.modules.get("torch"), "Tensor", ()))


def is_pandas_index(obj: object) -> bool:
    """An index is immutable, though it may give NumPy a writable cache of its values."""
    return isinstance(obj, getattr(sys.modules.get("pandas"), "Index", ()))


def refuse_tracer(obj: object) -> None:
    if isinstance(obj, getattr(sys.modules.get("jax.core"), "Tracer", ())):
        raise Error.also(TypeError)(
            "this is a JAX tracer, which stands for an array and has no data",
            code="bad-data",
            hint="do this outside jax.jit, grad and vmap; or, under jax.jit, in a function given to jax.pure_callback",
        )


def exportable(obj: Any) -> Any:
    """The object, or for a tensor one with the same values, all of them in memory, that PyTorch will export."""
    if not is_tensor(obj):
        return obj
    if obj.requires_grad:
        if sys.modules["torch"].is_grad_enabled():
            raise UnsupportedError.also(BufferError)(
                "this tensor requires a gradient, and autograd cannot see what a kernel does with it",
                code="cannot-share",
                hint="pass its .detach(); or do this under torch.no_grad(), or in a torch.autograd.Function",
            )
        obj = obj.detach()
    if not obj._is_zerotensor() and obj.numel() and not obj.untyped_storage().nbytes():
        raise BufferError("its storage has been freed")
    if not is_lazy(obj):
        return obj
    for pool in host_borrows.busy_pools() if not obj._is_zerotensor() else ():
        memory = obj.untyped_storage()
        host_borrows.await_range(pool, memory.data_ptr(), memory.data_ptr() + memory.nbytes(), writing=False)
    return obj.clone()


def is_lazy(tensor: Any) -> bool:
    """Whether its values differ from those in its memory: a sign or a conjugate is still to apply, or it has none."""
    return bool(tensor.is_neg() or tensor.is_conj() or tensor._is_zerotensor())


def why_unwritable(obj: Any) -> str | None:
    """Why a tensor cannot be written, as the end of a sentence about it; or None if it can."""
    if not is_tensor(obj):
        return None
    if is_lazy(obj):
        return "is a tensor whose values PyTorch computes as they are read"
    if 0 in (strides := obj.stride()) and obj.numel():
        repeats = any(extent > 1 and not stride for extent, stride in zip(obj.shape, strides, strict=True))
        return "is an expanded tensor, whose elements share memory" if repeats else None
    return None


def write_notifier(obj: Any) -> Callable[[], object] | None:
    """A function to call at each write to a tensor, so that autograd refuses to use a value that it had saved."""
    if not is_tensor(obj):
        return None
    # A detached tensor has the same version counter, and does not keep the graph alive.
    return partial(sys.modules["torch"].autograd.graph.increment_version, obj.detach() if obj.requires_grad else obj)
