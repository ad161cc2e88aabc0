"""Translates PTX to C, instruction by instruction, and builds that as a shared library.

Usage: ptx.py IN.ptx OUT.so

It knows what LLVM writes for our kernels, and refuses anything else. A kernel becomes a function
that runs one thread until its next barrier or tensor-core instruction.
"""

import itertools
import re
import subprocess
import sys
from pathlib import Path

TYPE = re.compile(r"[bsuf](8|16|32|64)|f16x2|pred")
COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
OPPOSITES = {"equ": "ne", "neu": "eq", "ltu": "ge", "leu": "gt", "gtu": "le", "geu": "lt"}
UNSIGNED = {"lo": "lt", "ls": "le", "hi": "gt", "hs": "ge"}
ROUNDINGS = {"rni": "nearbyint", "rzi": "trunc", "rmi": "floor", "rpi": "ceil"}
FOR_REALS = {
    "add": "{0} + {1}",
    "sub": "{0} - {1}",
    "mul": "{0} * {1}",
    "div": "{0} / {1}",
    "rcp": "1 / {0}",
    "neg": "-{0}",
    "abs": "fabs({0})",
    "sqrt": "sqrt({0})",
    "fma": "__builtin_fma{f}({0}, {1}, {2})",
    "min": "fmin({0}, {1})",
    "max": "fmax({0}, {1})",
    "copysign": "copysign({1}, {0})",
}
FOR_INTEGERS = {
    "add": "{0} + {1}",
    "sub": "{0} - {1}",
    "mul.lo": "(u64){0} * {1}",
    "mul.hi": "({sign}128){0} * {1} >> {bits}",
    "mad.lo": "(u64){0} * {1} + {2}",
    "div": "{0} / {1}",
    "rem": "{0} % {1}",
    "neg": "-{0}",
    "abs": "{0} < 0 ? -{0} : {0}",
    "min": "{0} < {1} ? {0} : {1}",
    "max": "{0} > {1} ? {0} : {1}",
    "and": "{0} & {1}",
    "or": "{0} | {1}",
    "xor": "{0} ^ {1}",
    "not": "~{0}",
    "shl": "(u32){1} < {bits} ? (u64){0} << (u32){1} : 0",
    "shr": "({sign}128){0} >> ((u32){1} < {bits} ? (u32){1} : {bits})",
    "bfe": "({sign}64)((u64){0} >> (u8){1} << (64 - (u8){2})) >> (64 - (u8){2})",
    "bfi": "{1} & ~((1ull << {3}) - 1 << {2}) | ({0} & (1ull << {3}) - 1) << {2}",
    "prmt": "permute({0}, {1}, {2})",
}


def c_type(name):
    return "u8" if name == "pred" else name.replace("b", "u")


def items(vector):
    return re.findall(r"[^{},\s]+", vector)


class Kernel:
    def __init__(self, name, head, body):
        self.name = name
        self.threads = re.search(r"\.reqntid (.*)", head)[1]
        self.parameters = re.findall(r"\.param \.u64 (\w+)", head)
        self.registers, self.symbols = {}, {}
        self.shared_bytes = self.local_bytes = 0
        self.pauses = itertools.count(1)
        statements = re.sub(r"(\$\w+:)", r"\1;", body).split(";")
        self.code = "\n".join(self.statement(text.strip("{} \t\n")) for text in statements[:-1])

    def __str__(self):
        register_bytes = (len(self.registers) * 8 + 63) // 64 * 64
        return f"""static pause_kind run_{self.name}(gpu_thread *t) {{
            register reg *const r = t->registers;
            const u64 local = (u64)r + {register_bytes};
            switch (t->place) {{ case 0:; {self.code} }}
            __builtin_trap();
        }}
        const gpu_kernel {self.name} = {{run_{self.name}, {len(self.parameters)},
            {register_bytes + self.local_bytes}, {self.shared_bytes}, {{{self.threads}}}}};
        """

    def register(self, name):
        return f"r[{self.registers.setdefault(name, len(self.registers))}]"

    def read(self, text, kind):
        if special := re.fullmatch(r"%(tid|ctaid)\.([xyz])", text):
            return f"t->{special[1]}[{'xyz'.index(special[2])}]"
        if text in self.symbols:
            return self.symbols[text]
        if re.fullmatch(r"0[fd][0-9A-F]+", text):
            return f"((reg){{.u64 = 0x{text[2:]}}}).{c_type(kind)}"
        if re.fullmatch(r"-?\d+|0x\w+", text):
            if kind == "f16":
                return f"((reg){{.u64 = {text}}}).f16"
            return f"({c_type(kind)})({text}ull)"
        return f"{self.register(text)}.{c_type(kind)}"

    def write(self, name, kind, value):
        if kind == "pred":
            return f"{self.register(name)}.u64 = ({value}) & 1;"
        if kind[0] == "f":
            return f"{self.register(name)}.{kind} = {value};"
        return f"{self.register(name)}.s64 = ({c_type(kind)})({value});"

    def address(self, text):
        base, _, offset = text.strip("[]").partition("+")
        return f"{self.read(base, 'u64')} + {offset or 0}"

    def pause(self, why):
        return f"PAUSE({why}, {next(self.pauses)});"

    def declare(self, space, alignment, name, size):
        if space == "local":
            self.symbols[name], self.local_bytes = "local", (int(size) + 63) // 64 * 64
        else:
            start = -(-self.shared_bytes // int(alignment)) * int(alignment)
            self.symbols[name], self.shared_bytes = str(start), start + int(size)

    def statement(self, text):
        if memory := re.fullmatch(r"\.(shared|local) \.align (\d+) \.b8\s+(\w+)\[(\d+)\]", text):
            self.declare(*memory.groups())
        if not text or memory or text.startswith((".reg", ".pragma")):
            return ""
        if text.endswith(":"):
            return f"{text};"
        negated, guard, opcode, rest = re.fullmatch(
            r"(?:@(!?)(%\w+)\s+)?(\S+)\s*(.*)", text, re.DOTALL
        ).groups()
        operands = re.findall(r"\{[^}]*\}?|[^,\s]+", rest)
        operation, *parts = opcode.split(".")
        kinds = [part for part in parts if TYPE.fullmatch(part)]
        modifiers = [part for part in parts if part not in kinds]
        if operation in ("ld", "st"):
            code = self.access(operation, modifiers, *kinds, operands)
        elif special := getattr(self, f"do_{operation}", None):
            code = special(modifiers, kinds, *operands)
        else:
            code = self.arithmetic(operation, modifiers, *kinds, *operands)
        return f"if ({negated}{self.read(guard, 'pred')}) {{ {code} }}" if guard else code

    def arithmetic(self, operation, modifiers, kind, target, *sources):
        if kind == "f16x2":
            assert modifiers in ([], ["rn"]), modifiers
            return " ".join(
                f"{self.register(target)}.pair[{i}] = "
                + FOR_REALS[operation].format(
                    *(f"{self.register(source)}.pair[{i}]" for source in sources), f=""
                )
                + ";"
                for i in range(2)
            )
        values = [self.read(source, kind) for source in sources]
        if kind[0] == "f":
            assert modifiers in ([], ["rn"]), modifiers
            suffix = "f" if kind == "f32" else ""
            return self.write(target, kind, FOR_REALS[operation].format(*values, f=suffix))
        sign, bits = c_type(kind)[0], int(c_type(kind)[1:])
        if modifiers == ["wide"]:
            wide = f"{sign}{2 * bits}"
            addend = self.read(sources[2], wide) if operation == "mad" else 0
            return self.write(target, wide, f"({wide}){values[0]} * {values[1]} + {addend}")
        formula = FOR_INTEGERS[".".join([operation, *modifiers])]
        return self.write(target, kind, formula.format(*values, sign=sign, bits=bits))

    def access(self, operation, modifiers, kind, operands):
        values, place = operands if operation == "ld" else reversed(operands)
        if "param" in modifiers:
            return self.write(values, kind, f"t->parameters[{self.parameters.index(place[1:-1])}]")
        space = next((name for name in ("global", "shared") if name in modifiers), "local")
        names, element = items(values), c_type(kind)
        moves = (
            self.write(name, kind, f"p[{i}]")
            if operation == "ld"
            else f"p[{i}] = {self.read(name, kind)};"
            for i, name in enumerate(names)
        )
        pointer = f"in_{space}(t, {self.address(place)}, {len(names)} * sizeof *p)"
        return f"{{ {element} *p = (void *){pointer}; {' '.join(moves)} }}"

    def do_mov(self, _, kinds, target, source):
        (kind,), targets, sources = kinds, items(target), items(source)
        if len(targets) == len(sources):
            return self.write(target, kind, self.read(source, kind))
        bits = int(kind[1:]) // max(len(targets), len(sources))
        if len(sources) > 1:
            parts = (
                f"(u64){self.read(s, f'u{bits}')} << {i * bits}" for i, s in enumerate(sources)
            )
            return self.write(target, kind, " | ".join(parts))
        whole = self.read(source, kind)
        return " ".join(
            self.write(name, f"u{bits}", f"{whole} >> {i * bits}") for i, name in enumerate(targets)
        )

    def do_cvta(self, modifiers, kinds, target, source):
        assert "local" in modifiers
        return self.do_mov([], kinds, target, source)

    def do_cvt(self, modifiers, kinds, target, source):
        to, origin = kinds
        value = self.read(source, origin)
        if modifiers and modifiers != ["rn"]:
            (rounding,) = modifiers
            value = f"{ROUNDINGS[rounding]}({value})"
        if origin[0] == "f" and to[0] != "f":
            bits = int(to[1:]) - (to[0] == "s")
            low, high = (f"-0x1p{bits}L" if to[0] == "s" else "0"), f"0x1p{bits}L - 1"
            value = f"isnan({value}) ? 0 : ({to})fminl(fmaxl({value}, {low}), {high})"
        return self.write(target, to, value)

    def do_selp(self, _, kinds, target, a, b, condition):
        a, b = (self.read(value, *kinds) for value in (a, b))
        return self.write(target, *kinds, f"{self.read(condition, 'pred')} ? {a} : {b}")

    def do_setp(self, modifiers, kinds, target, a, b):
        (test,), a, b = modifiers, self.read(a, *kinds), self.read(b, *kinds)
        test = UNSIGNED.get(test, test)
        ordered = f"({a} == {a} && {b} == {b})" if kinds[0][0] == "f" else "1"
        if test in ("nan", "num"):
            return self.write(target, "pred", f"{'!' if test == 'nan' else ''}{ordered}")
        holds = f"{ordered} && {a} {COMPARISONS[OPPOSITES.get(test, test)]} {b}"
        return self.write(target, "pred", f"!({holds})" if test in OPPOSITES else holds)

    def do_dp4a(self, _, kinds, target, a, b, total):
        assert kinds == ["s32", "s32"]
        a, b, total = (self.read(value, "u32") for value in (a, b, total))
        products = (f"(s8)({a} >> {shift}) * (s8)({b} >> {shift})" for shift in range(0, 32, 8))
        return self.write(target, "s32", " + ".join([total, *products]))

    def do_bra(self, _, __, label):
        return f"goto {label};"

    def do_ret(self, *_):
        return "return FINISHED;"

    def do_bar(self, *_):
        return self.pause("AT_BARRIER")

    def do_wmma(self, modifiers, _, *operands):
        def fragment(vector):
            return f"(reg *[]){{{', '.join(f'&{self.register(name)}' for name in items(vector))}}}"

        assert "m16n16k16" in modifiers and "col" not in modifiers
        if modifiers[0] == "mma":
            d, a, b, c = map(fragment, operands)
            step = (
                f"wmma_show(t, {a}, {b}); {self.pause('AT_WARP_STEP')} wmma_multiply(t, {d}, {c});"
            )
            return step + self.pause("AT_WARP_STEP")
        assert "shared" in modifiers
        values, place = operands[:2] if modifiers[0] == "load" else reversed(operands[:2])
        which = f"{int(modifiers[1] == 'b')}, " if modifiers[0] == "load" else ""
        tile = f"{fragment(values)}, {self.address(place)}, {self.read(operands[2], 'u32')}"
        return f"wmma_{modifiers[0]}(t, {which}{tile}); {self.pause('AT_WARP_STEP')}"


def translate(ptx):
    ptx = re.sub(r"//.*", "", ptx)
    assert ptx.count(".address_size 64") == 1
    entries = re.findall(r"\.entry (\w+)(\(.*?)^\{$(.*?)^\}$", ptx, re.DOTALL | re.MULTILINE)
    kernels = (str(Kernel(*entry)) for entry in entries)
    return "\n".join(['#include "tests/support/cuda/instructions.h"', *kernels])


if __name__ == "__main__":
    options = ["-shared", "-fPIC", "-w", "-fwrapv", "-fno-strict-aliasing", "-ffp-contract=off"]
    options += ["-march=native"]  # for fused multiply-adds and float16
    subprocess.run(
        ["cc", *options, f"-I{Path(__file__).parents[3]}", "-xc", "-", "-o", sys.argv[2], "-lm"],
        input=translate(Path(sys.argv[1]).read_text()).encode(),
        check=True,
    )
