"""The rivals of the cpu backend: the same work under Numba, in OpenCL C on PoCL, and in hand-vectorised C.

Numba, on its OpenMP layer, runs the kernel's own body under prange, with float32 literals.
"""

import ast
import ctypes
import inspect
import os
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from workloads import Workload

os.environ.setdefault("NUMBA_THREADING_LAYER", "omp")


class Float32Literals(ast.NodeTransformer):
    """Wraps each float literal in `np.float32`, since Numba would compute in float64 otherwise."""

    def visit_Constant(self, node: ast.Constant) -> ast.AST:
        if isinstance(node.value, float):
            return ast.parse(f"np.float32({node.value!r})", mode="eval").body
        return node


def numba_version(work: Workload, fastmath: bool) -> Callable[..., None]:
    """The body as a Numba function that loops over the grid, whose extents are its last arguments."""
    import numba

    scope = dict(work.body.__globals__, prange=numba.prange)

    def build(function: Callable[..., Any], outermost: bool) -> Any:
        tree: Any = ast.parse(inspect.getsource(function)).body[0]
        for name in function.__code__.co_names:
            if inspect.isfunction(scope.get(name)):
                scope[name] = build(scope[name], outermost=False)
        if outermost:
            names = ast.unparse(tree.body[0].targets[0]).strip("()").split(", ")
            tree.body = tree.body[1].body if work.border else tree.body[1:]
            for axis in reversed(range(len(names))):
                bounds = f"{work.border}, n{axis} - {work.border}" if work.border else f"n{axis}"
                loop: Any = ast.parse(f"for {names[axis]} in {'range' if axis else 'prange'}({bounds}): pass").body[0]
                loop.body = tree.body
                tree.body = [loop]
            tree.args.args += [ast.arg(f"n{axis}") for axis in range(len(names))]
        if work.float32:
            tree = Float32Literals().visit(tree)
        exec(ast.unparse(ast.fix_missing_locations(tree)), scope)
        return numba.njit(parallel=outermost, fastmath=fastmath, error_model="numpy")(scope[tree.name])

    return build(work.body, outermost=True)


def build_ceiling() -> ctypes.CDLL:
    """Compile and load ceiling.c, the workloads in hand-vectorised C."""
    source = Path(__file__).with_name("ceiling.c")
    with tempfile.TemporaryDirectory() as folder:
        flags = ["-O3", "-march=native", "-fno-math-errno", "-fopenmp", "-shared", "-fPIC", "-Wno-psabi"]
        subprocess.run(["gcc", *flags, source, "-o", f"{folder}/ceiling.so"], check=True)
        return ctypes.CDLL(f"{folder}/ceiling.so")


def c_value(value: Any) -> Any:
    """An argument as ceiling.c takes it."""
    if isinstance(value, np.ndarray):
        return value.ctypes.data_as(ctypes.c_void_p)
    return ctypes.c_float(value) if isinstance(value, np.float32) else ctypes.c_long(value)


class Pocl:
    """The hand-written OpenCL C, on PoCL."""

    def __init__(self) -> None:
        import pyopencl

        self.cl = cl = pyopencl
        platform = next(platform for platform in cl.get_platforms() if "Portable Computing Language" in platform.name)
        self.queue = cl.CommandQueue(cl.Context(platform.get_devices()[:1]))
        source = "".join(Path(__file__).with_name(name).read_text() for name in ("by_hand.cl", "wider.cl"))
        self.program = cl.Program(self.queue.context, source).build()

    def runs(self, work: Workload) -> tuple[list[Callable[[], object]], Callable[[], np.ndarray]]:
        """One run for each shape of work-group that is worth trying, and a function that gives their output."""
        cl, kernel = self.cl, self.cl.Kernel(self.program, work.body.__name__)
        values = [self._value(arg) for arg in work.args]
        extents = [*work.grid, *(arg.shape[-1] for arg in work.args if isinstance(arg, np.ndarray))]
        kernel.set_args(*[*values, *map(np.int32, extents)][: kernel.num_args])

        def run(local: tuple[int, ...] | None) -> Callable[[], object]:
            size = work.grid[::-1]
            size = tuple(n + -n % step for n, step in zip(size, local, strict=True)) if local else size
            return lambda: cl.enqueue_nd_range_kernel(self.queue, kernel, size, local).wait()

        def output() -> np.ndarray:
            host = np.empty_like(work.args[-1])
            cl.enqueue_copy(self.queue, host, values[-1])
            return host

        shapes = {1: [None, (256,)], 2: [None, (256, 1), (16, 16)], 3: [None, (64, 4, 1)]}[len(work.grid)]
        return [run(local) for local in shapes], output

    def _value(self, arg: Any) -> Any:
        if isinstance(arg, np.ndarray):
            return self.cl.Buffer(self.queue.context, self.cl.mem_flags.COPY_HOST_PTR, hostbuf=arg)
        return np.int32(arg) if isinstance(arg, int) else np.asarray(arg)[()]
