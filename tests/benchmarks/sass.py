"""An interpreter for the disassembly of a kernel for sm_90, which counts the instructions that its warps issue.

All threads of a launch are lanes of NumPy arrays. Those at the lowest address run next, so a warp that parts joins
again as early as it can. NVIDIA does not document these instructions, so whoever counts with this must also compare
the kernel's output with the right one. It knows the forms that the benchmark's kernels need, and raises for others.
"""

import functools
import importlib.metadata
import math
import operator
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np

U32, I32, U64, I64, F32, F64 = np.uint32, np.int32, np.uint64, np.int64, np.float32, np.float64
_PARAMETERS = 0x210
_SIZES = {"U8": "u1", "S8": "i1", "U16": "u2", "S16": "i2"}
_TESTS = {"LT": operator.lt, "LE": operator.le, "GT": operator.gt, "GE": operator.ge, "EQ": operator.eq}
_TESTS["NE"] = lambda a, b: (a < b) | (a > b)
_JOINS = {"AND": operator.and_, "OR": operator.or_, "XOR": operator.xor}
_ROUNDINGS = {"TRUNC": np.trunc, "FLOOR": np.floor, "CEIL": np.ceil}
_UNARY = {"RCP": np.reciprocal, "RSQ": lambda x: x**-0.5, "SQRT": np.sqrt, "EX2": np.exp2, "LG2": np.log2}
_SAME = {"LDC": "MOV", "S2R": "MOV", "S2UR": "MOV", "R2UR": "MOV", "VIADD": "IADD3", "I2FP": "I2F"}


def disassemble(cubin, name):
    """The text of one kernel of a cubin, with the subroutines that it calls."""
    wheels = importlib.metadata.distributions(name="nvidia-cuda-nvdisasm")
    found = [file.locate() for wheel in wheels for file in wheel.files if file.stem == "nvdisasm"]
    program = next(iter(found), None) or shutil.which("nvdisasm")
    if not program:
        raise SystemExit("this needs nvdisasm: pip install nvidia-cuda-nvdisasm")
    return _text(program, cubin).partition(f"\n.text.{name}:\n")[2].partition("//-----")[0]


@functools.cache
def _text(program, cubin):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "cubin").write_bytes(cubin)
        return subprocess.run([program, "-c", Path(folder, "cubin")], capture_output=True, text=True, check=True).stdout


class Launch:
    """One launch. `find(address)` gives the first address and the bytes of the allocation that holds an address."""

    def __init__(self, text, blocks, threads, parameters, find):
        self.lines, self.labels = [], {}
        for label, line in re.findall(r"(?m)^(\S+):$|^\s+/\*\w+\*/\s+(.*?) ?;", text):
            self.labels[label] = len(self.lines)
            self.lines += [line.replace(".reuse", "")] if line else []
        self.issued = [0] * len(self.lines)
        """How many times a warp has issued each line, whether or not its predicate held."""
        size = math.prod(threads)
        self.block, rank = np.divmod(np.arange(math.prod(blocks) * (size + -size % 32)), size + -size % 32)
        self.at = np.where(rank < size, 0, len(self.lines))
        self.registers = {"RZ": U32(0), "URZ": U32(0), "SRZ": U32(0), "SR_CgaCtaId": U32(0)}
        self.registers |= {"PT": np.True_, "UPT": np.True_}
        for name, number, shape in (("CTAID", self.block, blocks), ("TID", rank % size, threads)):
            for letter, place in zip("XYZ", np.unravel_index(number, shape, order="F"), strict=True):
                self.registers[f"SR_{name}.{letter}"] = place.astype(U32)
        self.constants = np.array([*threads, *blocks], U32).tobytes().ljust(_PARAMETERS, b"\0") + parameters + bytes(8)
        self.shared, self.find = np.zeros(math.prod(blocks) << 16, np.uint8), find

    def run(self):
        """Run every thread to its end, and return the number of instructions that warps issued."""
        end, parked = len(self.lines), len(self.lines) + 1
        with np.errstate(all="ignore"):
            while (at := self.at.min()) < end or self.at.max() > end:
                if at >= end:  # All that are left wait at a barrier.
                    self.at = np.where(self.at > end, self.at - parked, end)
                    continue
                self.on = self.at == at
                self.issued[at] += int(np.count_nonzero(self.on.reshape(-1, 32).any(axis=1)))
                self.at[self.on] += 1
                guard, opcode, rest = re.fullmatch(r"(?:@(\S+) )?(\S+) ?(.*)", self.lines[at]).groups()
                self.on = self.on & self.truth(guard or "PT")
                name, *self.flags = opcode.removeprefix("U").split(".")
                if self.on.any() and name not in ("NOP", "BSSY", "BSYNC", "BREAK", "WARPSYNC", "ENDCOLLECTIVE"):
                    getattr(self, _SAME.get(name, name).lower())(*filter(None, map(str.strip, rest.split(","))))
        return sum(self.issued)

    def truth(self, text):
        return self.registers.get(text.lstrip("!"), np.False_) ^ text.startswith("!")

    def bits(self, text, word=0):
        """A word of a register, a constant or a literal, as 32 bits."""
        if found := re.fullmatch(r"(U?R)(\d+)", text):
            return self.registers.get(f"{found[1]}{int(found[2]) + word}", U32(0))
        if found := re.fullmatch(r"c\[0x0\]\[(\w+)\]", text):
            return np.frombuffer(self.constants, U32, 1, int(found[1].replace("RZ", "0"), 0) + 4 * word)[0]
        return self.registers[text] if text in self.registers else U32(int(text, 16) >> 32 * word & 0xFFFFFFFF)

    def number(self, text, signed=False):
        """An integer operand in 64 bits, so that a sum of several has its carry."""
        value = self.bits(text.lstrip("-~")).astype(I32 if signed else U32).astype(I64)
        if text[0] in "-~":
            return (0 if signed else 1 << 32) - value - (text[0] == "~")
        return value

    def pair(self, text):
        value = self.bits(text.lstrip("-")).astype(I64) | self.bits(text.lstrip("-"), 1).astype(I64) << 32
        return -value if text[0] == "-" else value

    def real(self, text, kind=F32):
        if not re.search(r"R|c\[", name := text.strip("-|")):
            return F64(kind(text.replace("QNAN", "nan")))
        value = (self.bits(name) if kind is F32 else self.pair(name)).view(kind).astype(F64)
        return (abs(value) if "|" in text else value) * (-1 if text[0] == "-" else 1)

    def put(self, text, value, word=0):
        if found := re.fullmatch(r"(U?[RP])(\d+)", text):
            name, kind = f"{found[1]}{int(found[2]) + word}", np.bool_ if "P" in text else U32
            self.registers[name] = np.where(self.on, np.asarray(value).astype(kind), self.registers.get(name, kind(0)))

    def put_pair(self, text, value):
        self.put(text, value)
        self.put(text, value >> 32, 1)

    def put_real(self, text, value):
        self.put(text, np.asarray(np.clip(value, 0, 1) if "SAT" in self.flags else value).astype(F32).view(U32))

    def flag(self, table, default=None):
        return next((table[flag] for flag in self.flags if flag in table), default)

    def bra(self, *operands):
        if "DIV" not in self.flags:  # That is for a warp that has parted at a shuffle.
            self.at[self.on & self.truth(("PT", *operands)[-2])] = self.labels[operands[-1].strip("`()")]

    call = bra

    def ret(self, operand):
        self.at = np.where(self.on, self.bits(operand.split()[0]) // 16, self.at)

    def exit(self, condition="PT"):
        self.at[self.on & self.truth(condition)] = len(self.lines)

    def bar(self, _):
        self.at[self.on] += len(self.lines) + 1

    def mov(self, to, value):
        for word in range(1 + ("64" in self.flags)):
            self.put(to, self.bits(value, word), word)

    def cs2r(self, to, value):
        self.put_pair(to, self.pair(value))

    def hfma2(self, to, _a, _b, high, low):
        """The compiler uses it only to make a constant."""
        self.put(to, np.array([float(low), float(high)], np.float16).view(U32)[0])

    def sel(self, to, a, b, condition):
        self.put(to, np.where(self.truth(condition), self.number(a), self.number(b)))

    def _sum(self, to, operands, terms):
        """Add up `terms(*numbers)`. Predicates ahead of the numbers get the carries, and those after them add one."""
        numbers = [each for each in operands if "P" not in each]
        first = operands.index(numbers[0])
        total = sum(terms(*numbers)) + sum(self.truth(each).astype(I64) for each in operands[first + len(numbers) :])
        self.put(to, total)
        for place, carry in enumerate(operands[:first]):
            self.put(carry, total >> 32 > place)

    def iadd3(self, to, *operands):
        self._sum(to, operands, lambda *numbers: map(self.number, numbers))

    def lea(self, to, *operands):
        def terms(a, b, *rest):
            low = self.number(a) & 0xFFFFFFFF
            high = -(low >> 31) if "SX32" in self.flags else self.number(rest[0]) if len(rest) > 1 else 0
            shifted = (high << 32 | low) << int(rest[-1], 16) >> 32 * ("HI" in self.flags)
            return shifted & 0xFFFFFFFF, self.number(b)

        self._sum(to, operands, terms)

    def imad(self, to, *operands):
        a, b, c = (each for each in operands if "P" not in each)
        product = self.number(a, "U32" not in self.flags) * self.number(b, "U32" not in self.flags)
        if "WIDE" not in self.flags and "HI" not in self.flags:
            return self._sum(to, operands, lambda *_: (product, self.number(c)))
        total = product + self.pair(c) + (self.truth(operands[-1]) if "X" in self.flags else 0)
        self.put(operands[0] if "P" in operands[0] else "PT", total.astype(U64) < product.astype(U64))
        return self.put_pair(to, total) if "WIDE" in self.flags else self.put(to, total >> 32)

    def iabs(self, to, a):
        self.put(to, abs(self.number(a, True)))

    def popc(self, to, a):
        self.put(to, np.bitwise_count(self.bits(a)))

    def p2r(self, to, _, others, mask):
        chosen = [bit for bit in range(7) if int(mask, 16) >> bit & 1]
        self.put(
            to, sum((self.truth(f"P{bit}") * U32(1 << bit) for bit in chosen), self.bits(others) & ~self.bits(mask))
        )

    def voteu(self, to, condition):
        assert "ANY" in self.flags
        self.put(to, (self.truth(condition) & self.on).reshape(-1, 32).any(axis=1).repeat(32))

    def viaddmnmx(self, to, a, added, b, is_min):
        kind = U32 if "U32" in self.flags else I32
        a, b = (self.number(a) + self.number(added)).astype(kind), self.number(b).astype(kind)
        self.put(to, np.where(self.truth(is_min), np.minimum(a, b), np.maximum(a, b)))

    def vimnmx(self, to, a, b, is_min):
        self.viaddmnmx(to, a, "RZ", b, is_min)

    def vimnmx3(self, to, a, b, c, is_min):
        self.vimnmx("R999", a, b, is_min)
        self.vimnmx(to, "R999", c, is_min)

    def shf(self, to, low, count, high):
        kind = I64 if "S32" in self.flags or "S64" in self.flags else U64
        both = (self.number(high) << 32 | self.number(low)).astype(kind)
        count = np.minimum(self.number(count), 63 if self.flags[1].endswith("64") else 32).astype(kind)
        self.put(to, (both << count if "L" in self.flags else both >> count) >> kind(32 * ("HI" in self.flags)))

    def lop3(self, *operands):
        *results, a, b, c, table, _ = operands
        value = _look_up(*map(self.number, (a, b, c)), table) & 0xFFFFFFFF
        for to in results:
            self.put(to, value)

    def plop3(self, to, _, a, b, c, table, _other):
        self.put(to, _look_up(*map(self.truth, (a, b, c)), table))

    def prmt(self, to, a, selectors, b):
        both, value = self.number(b) << 32 | self.number(a), 0
        for place in range(4):
            selector = self.number(selectors) >> 4 * place
            byte = both >> 8 * (selector & 7) & 255
            value = value | np.where(selector & 8, (byte >> 7) * 255, byte) << 8 * place
        self.put(to, value)

    def idp(self, to, a, b, c):
        assert self.flags == ["4A", "U8", "U8"]
        products = ((self.number(a) >> at & 255) * (self.number(b) >> at & 255) for at in range(0, 32, 8))
        self.put(to, sum(products) + self.number(c))

    def isetp(self, to, _, a, b, other, lower=None):
        a, b = (self.number(each).astype(U32 if "U32" in self.flags else I32) for each in (a, b))
        holds = self.flag(_TESTS)(a, b)
        self.put(
            to, self.flag(_JOINS)(np.where(a == b, self.truth(lower), holds) if lower else holds, self.truth(other))
        )

    def fsetp(self, to, _, a, b, other):
        a, b, test = self.real(a), self.real(b), self.flags[0]
        is_nan = np.isnan(a) | np.isnan(b)
        holds = (
            is_nan ^ (test == "NUM") if test in ("NAN", "NUM") else _TESTS[test[:2]](a, b) | (is_nan & ("U" in test))
        )
        self.put(to, self.flag(_JOINS)(holds, self.truth(other)))

    def fsel(self, to, a, b, condition):
        self.put_real(to, np.where(self.truth(condition), self.real(a), self.real(b)))

    def fadd(self, to, a, b):
        self.put_real(to, self.real(a) + self.real(b))

    def fmul(self, to, a, b):
        self.put_real(to, self.real(a) * self.real(b) * self.flag({"D2": 0.5, "M2": 2}, 1))

    def ffma(self, to, a, b, c):
        exact = self.real(a) * self.real(b) + self.real(c)
        near = exact.astype(F32)
        self.put_real(to, np.where(("RM" in self.flags) & (near > exact), np.nextafter(near, F32(-np.inf)), near))

    def dfma(self, to, a, b, c):
        self.put_pair(to, (self.real(a, F64) * self.real(b, F64) + self.real(c, F64)).view(I64))

    def fchk(self, to, *_):
        """Whether a division needs its slow subroutine. The inputs are ordinary numbers, which do not."""
        self.put(to, False)

    def mufu(self, to, a):
        self.put_real(to, _UNARY[self.flags[0]](self.real(a)))

    def i2f(self, to, a):
        self.put_real(to, self.flag({"S64": self.pair}, lambda a: self.number(a, "U32" not in self.flags))(a))

    def frnd(self, to, a):
        self.put_real(to, self.flag(_ROUNDINGS, np.rint)(self.real(a)))

    def f2i(self, to, a):
        limits = np.iinfo(self.flag({"S64": I64, "U32": U32}, I32))
        value = np.clip(np.nan_to_num(self.flag(_ROUNDINGS, np.rint)(self.real(a))), limits.min, limits.max)
        (self.put_pair if "S64" in self.flags else self.put)(to, value.astype(I64))

    def shfl(self, _, to, a, by, _clamp):
        lanes = np.arange(self.at.size)
        source = lanes % 32 + {"UP": -1, "DOWN": 1}[self.flags[0]] * self.number(by)
        source = np.where((source >= 0) & (source < 32), lanes // 32 * 32 + source, lanes)
        self.put(to, np.broadcast_to(self.bits(a), lanes.shape)[source])

    def _cells(self, text):
        """The elements that an access is among, the position of each running lane's first, and how many each takes."""
        kind, count = np.dtype(self.flag(_SIZES, "u4")), self.flag({"64": 2, "128": 4}, 1)
        parts = text.rpartition("[")[2].rstrip("]").split("+")
        address = sum(self.pair(part[:-3]) if part.endswith(".64") else self.number(part, True) for part in parts)
        if text.startswith("desc"):
            address = np.broadcast_to(address, self.on.shape)[self.on]
            start, memory = self.find(int(address[0]))
        else:
            address, start, memory = (address + (self.block << 16))[self.on], 0, self.shared
        assert not (address % (kind.itemsize * count)).any(), "an access is misaligned"
        assert address.min() >= start, "an access is out of range"
        return (
            memory[: memory.size // kind.itemsize * kind.itemsize].view(kind),
            (address - start) // kind.itemsize,
            count,
        )

    def ldg(self, to, address):
        cells, first, count = self._cells(address)
        for word in range(count):
            value = np.zeros(self.on.shape, I64)
            value[self.on] = cells[first + word]
            self.put(to, value, word)

    def stg(self, address, value):
        cells, first, count = self._cells(address)
        for word in range(count):
            cells[first + word] = np.broadcast_to(self.bits(value, word), self.on.shape)[self.on]

    lds, sts = ldg, stg

    def redg(self, address, value):
        (cells, first, _), kind = self._cells(address), self.flag({"F32": F32}, U32)
        assert "ADD" in self.flags
        np.add.at(cells.view(kind), first, np.broadcast_to(self.bits(value), self.on.shape)[self.on].view(kind))

    def atoms(self, to, address, value=None):
        cells, first, _ = self._cells(address)
        assert to == "RZ"
        assert "ADD" in self.flags or "INC" in self.flags
        np.add.at(cells, first, np.broadcast_to(U32(1) if value is None else self.bits(value), self.on.shape)[self.on])


def _look_up(a, b, c, table):
    """The function of three operands that has this truth table, bit by bit."""
    rows = [row for row in range(8) if int(table, 16) >> row & 1]
    terms = [(a if row & 4 else ~a) & (b if row & 2 else ~b) & (c if row & 1 else ~c) for row in rows]
    return functools.reduce(operator.or_, terms, a & ~a)
