"""LLVM's names for operations on integers of any width."""

from anabranch.spi import ir

Opcode = ir.Opcode

# Where two spellings are given, the first is for signed integers and the second for unsigned ones.
INSTRUCTIONS = {
    Opcode.ADD: ("add", "add"),
    Opcode.SUB: ("sub", "sub"),
    Opcode.MUL: ("mul", "mul"),
    Opcode.AND: ("and", "and"),
    Opcode.OR: ("or", "or"),
    Opcode.XOR: ("xor", "xor"),
    Opcode.SHL: ("shl", "shl"),
    Opcode.SHR: ("ashr", "lshr"),
    Opcode.QUOT: ("sdiv", "udiv"),
    Opcode.REM: ("srem", "urem"),
    Opcode.EQ: ("icmp eq", "icmp eq"),
    Opcode.NE: ("icmp ne", "icmp ne"),
    Opcode.LT: ("icmp slt", "icmp ult"),
    Opcode.LE: ("icmp sle", "icmp ule"),
}
INTRINSICS = {Opcode.MIN: ("smin", "umin"), Opcode.MAX: ("smax", "umax"), Opcode.POPCOUNT: ("ctpop", "ctpop")}
