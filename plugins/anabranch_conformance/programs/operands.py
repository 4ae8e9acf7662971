"""The arrays that a step reads and writes: old and new ones, and views of them."""

from __future__ import annotations

import math

import numpy as np

from anabranch_conformance.programs.model import UnsoundError
from anabranch_conformance.programs.stages import Shape
from anabranch_conformance.programs.writing import Writer

_REINTERPRETED = {
    "int32": ("uint8", "int16", "uint32", "int64"),
    "uint32": ("int32",),
    "int64": ("int32", "uint8"),
    "bool": ("uint8",),
    "uint8": ("int8", "int32", "bool"),
    "int16": ("uint16", "int32"),
    "float32": ("int32", "complex64"),
    "float64": ("int64", "uint32"),
    "float16": ("uint16",),
    "complex64": ("float32",),
    "complex128": ("float64",),
}


def recent(w: Writer) -> str:
    """Returns an array that can be read, which is most often the latest result."""
    order = w.arrays[::-1] if w.chance(0.8) else w.sample(w.arrays, len(w.arrays))
    name = next((name for name in order if w[name].is_readable()), None) or new_input(w, w.shape, w.dtype())
    w.unread.discard(name)
    return name


def any_view(w: Writer, name: str) -> str:
    """Returns the expression for some view of an array."""
    if not (shape := w[name].shape):
        return f"{name}[None]"
    match w.pick({"slice": 4, "steps": 2, "transposed": 2, "reshaped": 2, "row": 1, "reinterpreted": 1}):
        case "slice":
            return f"{name}[{', '.join(_slice(w, length) for length in shape)}]"
        case "steps":
            return f"{name}[{', '.join(w.choice((':', '::2', '1::2', '::-1', '::-1', '::-3')) for _ in shape)}]"
        case "transposed":
            return f"{name}.transpose{tuple(w.sample(range(len(shape)), len(shape)))}" if shape[2:] else f"{name}.T"
        case "reshaped":
            return reshaped(w, name)
        case "row":
            axis = w.choice((0, len(shape) - 1))
            return f"{name}[{':, ' * axis}{w.randrange(shape[axis])}]"
    return reinterpreted(w, name)


def reinterpreted(w: Writer, name: str) -> str:
    dtype = w[name].dtype.name
    other = [each for each in _REINTERPRETED.get(dtype, ()) if each in w.dtypes]
    return f'{name}.view("{w.choice(other or [dtype])}")'


def reshaped(w: Writer, name: str) -> str:
    shape = w[name].shape
    size = math.prod(shape)
    width = divisor(w, size)
    return f"{name}.reshape({w.choice(((size,), (size // width, width), shape[::-1], (1, *shape[:3])))})"


def _slice(w: Writer, length: int) -> str:
    return w.choice((":", ":", "1:", ":-1", "1:-1", f"{length // 2}:", f":{length // 2 + 1}")) if length > 2 else ":"


def divisor(w: Writer, number: int) -> int:
    return w.choice([each for each in range(1, min(number, 1000) + 1) if number % each == 0][-3:])


def _as_part_of_another(w: Writer, shape: Shape) -> tuple[Shape, str]:
    """Returns the shape of an array, and how to get a view with `shape` from it."""
    if not shape:
        return (3,), f"[{w.randrange(3)}]"
    first, *rest = shape
    start = w.randrange(3)
    return w.choice(
        (
            (tuple(length + 2 for length in shape), f"[{', '.join(['1:-1'] * len(shape))}]"),
            ((first + 2, *rest), f"[{start}:{first + start}]"),
            ((2 * first, *rest), f"[{start % 2}::2]"),
            ((2, *shape), f"[{start % 2}]"),
            ((*shape, 2), f"[..., {start % 2}]"),
            (shape, "[::-1]"),
            (shape[::-1], ".T"),
            ((math.prod(shape),), f".reshape({shape})"),
        )
    )


def new_input(w: Writer, shape: Shape, dtype: str) -> str:
    """Makes an array with contents. All but a few are made ahead of the body."""
    match w.pick({"plain": 30, "view": 2, "imported": 2, "broadcast": 2, "host data": 1, "constant": 2}):
        case "view":
            whole, view = _as_part_of_another(w, shape)
            name = w.given(f"ab.asarray({w.host_data(whole, dtype)}){view}")
        case "imported" if w.shares_host_memory and shape:
            name, twin = overlapping_imports(w, shape, dtype)
            w.arrays.insert(0, twin)
        case "broadcast" if shape:
            small = tuple(w.choice((1, length)) for length in shape)
            name = w.given(f"ab.from_dlpack(np.broadcast_to({w.host_data(small, dtype)}, {shape}))")
        case "host data":
            name = w.local(f"ab.asarray({w.host_data(shape, dtype)})")
        case "constant":
            name = w.local(f'ab.full({shape}, {w.randrange(9)}, "{dtype}")')
        case _:
            name = w.given(f"ab.asarray({w.host_data(shape, dtype)})")
    w.arrays.insert(0, name)
    return name


def overlapping_imports(w: Writer, shape: Shape, dtype: str) -> list[str]:
    """Makes two arrays that share memory, though each is an allocation of its own to the library."""
    host = w.given(w.host_data((shape[0] + 2, *shape[1:]), dtype), w.name("h"))
    return [w.given(f"ab.from_dlpack({host}[{rows}])") for rows in ("1:-1", w.choice(("2:", ":-2", "1:-1", "-2:0:-1")))]


def _existing(w: Writer, shape: Shape, dtypes: tuple[str, ...]) -> str | None:
    """Returns an array so far that has the shape, or else a view that has."""
    fitting = [name for name in w.arrays if not dtypes or w[name].dtype.name in dtypes]
    whole = [name for name in fitting if w[name].shape == shape]
    if whole and w.chance(1 - 0.05 * w.bias("views")):
        name = whole[max(w.randrange(len(whole)), w.randrange(len(whole)))]
        if shape and w.chance(0.05 * w.bias("views")):
            return f"{name}.T" if shape == shape[::-1] and shape[1:] else f"{name}[::-1]"
        return name
    larger = [
        name for name in fitting if len(w[name].shape) == len(shape) and np.all(np.less_equal(shape, w[name].shape))
    ]
    if not larger or not shape or w.chance(0.5):
        return None
    name = w.choice(larger)
    starts = [
        w.choice((0, has - wanted, (has - wanted) // 2)) for has, wanted in zip(w[name].shape, shape, strict=True)
    ]
    return f"{name}[{', '.join(f'{start}:{start + length}' for start, length in zip(starts, shape, strict=True))}]"


def _dtype(w: Writer, dtypes: tuple[str, ...]) -> str:
    dtype = w.dtype()
    if not dtypes or dtype in dtypes:
        return dtype
    if not (allowed := [each for each in dtypes if each in w.dtypes]):
        raise UnsoundError("the device lacks its dtypes")
    return w.choice(allowed)


def to_read(w: Writer, shape: Shape, dtypes: tuple[str, ...] = ()) -> str:
    return (w.chance(0.75) and _existing(w, shape, dtypes)) or new_input(w, shape, _dtype(w, dtypes))


def to_write(w: Writer, shape: Shape, dtypes: tuple[str, ...] = (), *, has_contents: bool = False) -> str:
    """Returns an array for a result. One that `has_contents` is set already."""
    if math.prod(shape) > 5 * max(math.prod(w.shape), 400):
        raise UnsoundError("it is too large")
    dtype = _dtype(w, dtypes)
    weights = {"new": 0 if has_contents else 14, "zeros": 2, "old": 3, "output": 1, "part": 1, "carried": 0.7}
    match w.pick(weights):
        case "old" if found := _existing(w, shape, dtypes):
            return found
        case "output":
            return new_input(w, shape, dtype)
        case "part":
            whole, view = _as_part_of_another(w, shape)
            name = w.local(f'ab.{"zeros" if has_contents or w.chance(0.6) else "empty"}({whole}, "{dtype}")')
            w.arrays.append(name)
            return name + view
        case "carried" if not w.is_function and not w.indent:
            return _carried(w, shape, dtype, has_contents)
        case "new":
            return w.local(f'ab.empty({shape}, "{dtype}")')
    return w.local(f'ab.zeros({shape}, "{dtype}")')


def _carried(w: Writer, shape: Shape, dtype: str, has_contents: bool) -> str:
    """Returns a temporary that nobody holds, and whose contents from the last run are read in the next."""
    name = w.local(f'ab.empty({shape}, "{dtype}")')
    if has_contents or w.chance(0.5):
        w.line(f'held["first {name}"] = {name}')
        w.at_first.append(f'held.pop("first {name}")[...] = {w.host_data(shape, dtype)}')
        w[name][...] = 0
    if not has_contents:
        w.arrays.append(before := w.local(f"{name}.copy()"))
        w.line(f'held["{before}"] = {before}')
    return name
