"""Writes a kernel's loop IR as LLVM's assembly language."""

import functools
import itertools
import struct
from typing import Any

import numpy as np

from sampan.compiler.backends.native.code.loops import COMPARISONS, Expr, Kernel, Type

ENTRY = "kernel"

# LLVM has instructions for these on vectors, or calls the C library for each lane.
_INTRINSICS = {
    **{name: name for name in ("sqrt", "fabs", "floor", "ceil", "trunc", "copysign", "rint")},
    **{name: name for name in ("exp", "log", "sin", "cos", "pow")},
    "fma": "fmuladd",
}
# These are called in the C library, lane by lane.
_LIBRARY = (
    *("tan", "asin", "acos", "atan", "atan2", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh"),
    *("expm1", "log1p", "erf", "fmod", "nextafter"),
)
# Of an integer: how many bits are set, and the place of the lowest, which there must be.
_BIT_COUNTS = {"ones": ("ctpop",), "lowest_one": ("cttz", "i1 true")}
FUNCTIONS = (*_INTRINSICS, *_LIBRARY, *_BIT_COUNTS)

# For signed integers, unsigned ones and floats.
_INSTRUCTIONS = {
    "+": ("add", "add", "fadd"),
    "-": ("sub", "sub", "fsub"),
    "*": ("mul", "mul", "fmul"),
    "/": ("", "", "fdiv"),
    "//": ("sdiv", "udiv", ""),
    "%": ("srem", "urem", ""),
    "&": ("and", "and", ""),
    "|": ("or", "or", ""),
    "^": ("xor", "xor", ""),
    "<<": ("shl", "shl", ""),
    ">>": ("ashr", "lshr", ""),
    "<": ("icmp slt", "icmp ult", "fcmp olt"),
    "<=": ("icmp sle", "icmp ule", "fcmp ole"),
    "==": ("icmp eq", "icmp eq", "fcmp oeq"),
    "!=": ("icmp ne", "icmp ne", "fcmp une"),
}
_COLUMNS = {"i": 0, "u": 1, "b": 1, "f": 2}
_VECTOR_REGISTERS = {"x86_64": "v", "aarch64": "w"}
_PAUSES = {"x86_64": ("llvm.x86.sse2.pause", []), "aarch64": ("llvm.aarch64.hint", ["i32 1"])}


@functools.cache
def _type(type: Type) -> str:
    element = {32: "float", 64: "double"}[type.bits] if type.kind == "f" else f"i{type.bits}"
    return element if type.lanes == 1 else f"<{type.lanes} x {element}>"


def _suffix(type: Type) -> str:
    element = f"{'f' if type.kind == 'f' else 'i'}{type.bits}"
    return element if type.lanes == 1 else f"v{type.lanes}{element}"


def _number(value: Any, type: Type) -> str:
    if type.kind != "f":
        half = 1 << type.bits - 1
        return str((int(value) + half) % (2 * half) - half)
    rounded = float(np.float32(value)) if type.bits == 32 else value
    return "0x" + struct.pack(">d", rounded).hex()


def _literal(value: Any, type: Type) -> str:
    element = _type(type.times(1))
    if isinstance(value, tuple):
        return f"<{', '.join(f'{element} {_number(item, type)}' for item in value)}>"
    return _number(value, type) if type.lanes == 1 else f"splat ({element} {_number(value, type)})"


def translate(kernel: Kernel, architecture: str, vector_bits: int) -> str:
    """Return a module that defines the function `ENTRY`."""
    writer = _Writer(architecture, vector_bits)
    for position, name in enumerate(kernel.arguments):
        place = writer.value(f"getelementptr i64, ptr %arguments, i64 {position}")
        writer.lines.append(f'%"{name}" = load i64, ptr {place}')
    writer.block(kernel.body)
    widths = f'"min-legal-vector-width"="{vector_bits}" "prefer-vector-width"="{vector_bits}"'
    header = f"define i64 @{ENTRY}(ptr %arguments, i64 %item, i64 %scratch) nounwind {widths} {{"
    ending = ["ret i64 0", "}", *writer.declarations]
    return "\n".join([header, "start:", *writer.variables, *writer.lines, *ending])


class _Writer:
    """Has a method `_op` for each op of the loop IR that is no operator."""

    def __init__(self, architecture: str, vector_bits: int) -> None:
        self._vector_bits = vector_bits
        self.lines: list[str] = []
        self.variables: list[str] = []
        self.declarations: dict[str, None] = {}
        self._architecture, self._serials = architecture, itertools.count()
        self._names: dict[int, str] = {}
        self._exits: list[str] = []

    def value(self, instruction: str) -> str:
        name = f"%.{next(self._serials)}"
        self.lines.append(f"{name} = {instruction}")
        return name

    def block(self, block: list[Expr]) -> None:
        for statement in block:
            op = statement.op
            write = self._operator if op in _INSTRUCTIONS else getattr(self, f"_{op}")
            self._names[id(statement)] = write(statement, *statement.operands)

    def _name(self, x: Expr) -> str:
        if x.op == "literal":
            return _literal(x.detail, x.type)
        return f'%"{x.detail}"' if x.op == "parameter" else self._names[id(x)]

    def _typed(self, x: Expr) -> str:
        return f"{_type(x.type)} {self._name(x)}"

    def _labels(self, count: int) -> list[str]:
        return [f"b{next(self._serials)}" for _ in range(count)]

    def _jump(self, instruction: str, following: str) -> None:
        self.lines += [instruction, f"{following}:"]

    def _external(self, result: str, name: str, *operands: str) -> str:
        types = (x[: x.index(">") + 1] if x[0] == "<" else x.split()[0] for x in operands)
        self.declarations[f"declare {result} @{name}({', '.join(types)})"] = None
        call = f"call {result} @{name}({', '.join(operands)})"
        if result != "void":
            return self.value(call)
        self.lines.append(call)
        return ""

    def _operator(self, s: Expr, a: Expr, b: Expr) -> str:
        fused = s.detail and a.type.kind == "f" and s.op not in COMPARISONS
        instruction = _INSTRUCTIONS[s.op][_COLUMNS[a.type.kind]] + " contract" * bool(fused)
        return self.value(f"{instruction} {self._typed(a)}, {self._name(b)}")

    def _negate(self, s: Expr, x: Expr) -> str:
        return self.value(f"fneg {self._typed(x)}")

    def _select(self, s: Expr, *operands: Expr) -> str:
        return self.value(f"select {', '.join(map(self._typed, operands))}")

    def _convert(self, s: Expr, x: Expr) -> str:
        old, new = x.type, s.type
        if old.kind == new.kind == "f":
            instruction = "fpext" if new.bits > old.bits else "fptrunc"
        elif "f" in (old.kind, new.kind):
            sign = "s" if "i" in (old.kind, new.kind) else "u"
            instruction = f"fpto{sign}i" if old.kind == "f" else f"{sign}itofp"
        elif new.bits > old.bits:
            instruction = "sext" if old.kind == "i" else "zext"
        else:
            instruction = "trunc" if new.bits < old.bits else "bitcast"
        return self.value(f"{instruction} {self._typed(x)} to {_type(new)}")

    def _bits(self, s: Expr, x: Expr) -> str:
        return self.value(f"bitcast {self._typed(x)} to {_type(s.type)}")

    def _spread(self, s: Expr, x: Expr) -> str:
        type = _type(s.type)
        first = self.value(f"insertelement {type} poison, {self._typed(x)}, i32 0")
        zeros = f"<{s.type.lanes} x i32> zeroinitializer"
        return self.value(f"shufflevector {type} {first}, {type} poison, {zeros}")

    def _vector(self, s: Expr, *scalars: Expr) -> str:
        result, type = "poison", _type(s.type)
        for lane, x in enumerate(scalars):
            result = self.value(f"insertelement {type} {result}, {self._typed(x)}, i32 {lane}")
        return result

    def _shuffle(self, s: Expr, a: Expr, b: Expr) -> str:
        if s.type.lanes == 1:
            return self.value(f"extractelement {self._typed(a)}, i32 {s.detail[0]}")
        places = f"<{s.type.lanes} x i32> {_literal(s.detail, Type('i', 32))}"
        return self.value(f"shufflevector {self._typed(a)}, {self._typed(b)}, {places}")

    def _function(self, s: Expr, *operands: Expr) -> str:
        type, typed = _type(s.type), list(map(self._typed, operands))
        if s.detail in _INTRINSICS:
            return self._external(type, f"llvm.{_INTRINSICS[s.detail]}.{_suffix(s.type)}", *typed)
        if s.detail in _BIT_COUNTS:
            name, *flags = _BIT_COUNTS[s.detail]
            return self._external(type, f"llvm.{name}.{_suffix(s.type)}", *typed, *flags)
        name, element = s.detail + "f" * (s.type.bits == 32), _type(s.type.times(1))
        if s.type.lanes == 1:
            return self._external(type, name, *typed)
        result = "poison"
        for lane in range(s.type.lanes):
            scalars = (self.value(f"extractelement {x}, i32 {lane}") for x in typed)
            one = self._external(element, name, *(f"{element} {x}" for x in scalars))
            result = self.value(f"insertelement {type} {result}, {element} {one}, i32 {lane}")
        return result

    def _dot(self, s: Expr, total: Expr, *pairs: Expr) -> str:
        type, name = f"<{2 * s.type.lanes} x bfloat>", "llvm.x86.avx512bf16.dpbf16ps"
        halves = [f"{type} {self.value(f'bitcast {self._typed(x)} to {type}')}" for x in pairs]
        bits = 32 * s.type.lanes
        return self._external(_type(s.type), f"{name}.{bits}", self._typed(total), *halves)

    def _overflows(self, s: Expr, *operands: Expr) -> str:
        name = f"llvm.s{_INSTRUCTIONS[s.detail][0]}.with.overflow.i64"
        pair = self._external("{i64, i1}", name, *map(self._typed, operands))
        return self.value(f"extractvalue {{i64, i1}} {pair}, 1")

    def _pointer(self, address: Expr) -> str:
        type = "ptr" if address.type.lanes == 1 else f"<{address.type.lanes} x ptr>"
        return f"{type} {self.value(f'inttoptr {self._typed(address)} to {type}')}"

    def _masked(self, s: Expr, names: tuple[str, str], address: Expr, mask: Any) -> list[str]:
        """Return the intrinsic for a partial or scattered access, and its usual operands."""
        lanes, scattered = s.type.lanes, address.type.lanes > 1
        name = f"llvm.masked.{names[scattered]}.{_suffix(s.type)}.{f'v{lanes}' * scattered}p0"
        on = f"<{lanes} x i1> splat (i1 true)" if mask is None else self._typed(mask)
        return [name, self._pointer(address), f"i32 {s.type.size}", on]

    def _load(self, s: Expr, address: Expr, mask: Expr | None = None) -> str:
        type = _type(s.type)
        if mask is None and address.type.lanes == 1:
            return self.value(f"load {type}, {self._pointer(address)}, align {s.type.size}")
        operands = self._masked(s, ("load", "gather"), address, mask)
        return self._external(type, *operands, f"{type} zeroinitializer")

    def _store(self, s: Expr, address: Expr, x: Expr, mask: Expr | None = None) -> None:
        if mask is None and address.type.lanes == 1:
            place = self._pointer(address)
            self.lines.append(f"store {self._typed(x)}, {place}, align {s.type.size}")
        else:
            name, *operands = self._masked(s, ("store", "scatter"), address, mask)
            self._external("void", name, self._typed(x), *operands)

    def _prefetch(self, s: Expr, address: Expr) -> None:
        self._external(
            "void", "llvm.prefetch.p0", self._pointer(address), "i32 0", "i32 3", "i32 1"
        )

    def _atomic(self, s: Expr, address: Expr, *values: Expr) -> str:
        place, given = self._pointer(address), ", ".join(map(self._typed, values))
        if s.detail == "load":
            return self.value(f"load atomic i64, {place} seq_cst, align 8")
        if s.detail == "store":
            self.lines.append(f"store atomic {given}, {place} release, align 8")
            return ""
        if s.detail == "cmpxchg":
            pair = self.value(f"cmpxchg {place}, {given} seq_cst seq_cst")
            return self.value(f"extractvalue {{i64, i1}} {pair}, 0")
        return self.value(f"atomicrmw {s.detail} {place}, {given} seq_cst")

    def _call(self, s: Expr, address: Expr, *operands: Expr) -> str:
        function = self._pointer(address).removeprefix("ptr ")
        return self.value(f"call i64 {function}({', '.join(map(self._typed, operands))})")

    def _pinned(self, s: Expr, x: Expr) -> str:
        if x.type.lanes == 1 and x.type.kind != "f":
            register = "r"
        elif x.type.lanes * x.type.bits == self._vector_bits:
            register = _VECTOR_REGISTERS[self._architecture]
        else:
            return self._name(x)
        call = f'call {_type(x.type)} asm sideeffect "", "={register},0"({self._typed(x)})'
        return self.value(call + " nounwind memory(inaccessiblemem: readwrite)")

    def _pause(self, s: Expr) -> None:
        name, operands = _PAUSES[self._architecture]
        self._external("void", name, *operands)

    def _variable(self, s: Expr) -> str:
        name = f"%.{next(self._serials)}"
        self.variables.append(f"{name} = alloca {_type(s.type)}")
        return name

    def _get(self, s: Expr, slot: Expr) -> str:
        return self.value(f"load {_type(s.type)}, ptr {self._name(slot)}")

    def _set(self, s: Expr, slot: Expr, x: Expr) -> None:
        self.lines.append(f"store {self._typed(x)}, ptr {self._name(slot)}")

    def _break(self, s: Expr) -> None:
        self._jump(f"br label %{self._exits[0 if s.detail else -1]}", *self._labels(1))

    def _return(self, s: Expr, status: Expr) -> None:
        self._jump(f"ret {self._typed(status)}", *self._labels(1))

    def _repeated(self, s: Expr, end: str) -> None:
        self._exits.append(end)
        self.block(s.blocks[0])
        self._exits.pop()

    def _for(self, s: Expr, start: Expr, stop: Expr, step: Expr) -> None:
        slot, (body, end) = self._variable(s), self._labels(2)

        def enter(counter: str, following: str) -> None:
            self.lines.append(f"store i64 {counter}, ptr {slot}")
            more = self.value(f"icmp slt i64 {counter}, {self._name(stop)}")
            self._jump(f"br i1 {more}, label %{body}, label %{end}", following)

        enter(self._name(start), body)
        counter = self.value(f"load i64, ptr {slot}")
        if not s.detail:
            # LLVM would give each address in the loop a counter of its own, which takes it long
            # and leaves the inner loops no registers. It cannot see through this.
            counter = self.value(f'call i64 asm "", "=r,0"(i64 {counter}) nounwind memory(none)')
        self._names[id(s)] = counter
        self._repeated(s, end)
        enter(self.value(f"add nsw i64 {counter}, {self._name(step)}"), end)

    def _forever(self, s: Expr) -> None:
        body, end = self._labels(2)
        self._jump(f"br label %{body}", body)
        self._repeated(s, end)
        self._jump(f"br label %{body}", end)

    def _branches(self, s: Expr, instruction: str, labels: list[str]) -> None:
        self._jump(instruction, labels[0])
        for block, following in zip(s.blocks, labels[1:]):
            self.block(block)
            self._jump(f"br label %{labels[-1]}", following)

    def _if(self, s: Expr, test: Expr) -> None:
        labels = self._labels(len(s.blocks) + 1)
        self._branches(s, f"br {self._typed(test)}, label %{labels[0]}, label %{labels[1]}", labels)

    def _switch(self, s: Expr, number: Expr) -> None:
        labels = self._labels(len(s.blocks) + 1)
        table = " ".join(f"i64 {case}, label %{label}" for case, label in enumerate(labels[:-1]))
        self._branches(s, f"switch {self._typed(number)}, label %{labels[-1]} [{table}]", labels)
