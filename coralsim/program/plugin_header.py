"""What lets clang and gcc build code for plug-ins: a macro of the assembler and a C function for each instruction."""

import re
from collections.abc import Sequence

from coralsim.config import Config
from coralsim.hardware.declarations import value_of
from coralsim.hardware.devices import DeviceType
from coralsim.hardware.instructions import Declared
from coralsim.isa.csrs import BUSY_BIT, START_BIT
from coralsim.isa.operands import WORDS, Operand, Syntax
from coralsim.isa.row import Row

HEADER_NAME = "coralnpu_plugins.h"
_REGISTERS = {Syntax.X: "x", Syntax.F: "f", Syntax.V: "v", Syntax.MASK: "m"}
_C_TYPES = {Syntax.X: "uint32_t", Syntax.F: "float"}
_CONSTRAINTS = {Syntax.X: "r", Syntax.F: "f", Syntax.V: "vr"}


def word_expression(row: Row, texts: Sequence[str]) -> str:
    """The word, for an assembler that has read `assembler_prelude`. A mask that is left out is an empty text."""
    terms = [f"{row.match:#010x}"]
    for operand, text in zip(row.operands, texts, strict=True):
        if operand.syntax in _REGISTERS:
            terms.append(f"(.Lplugin_{_REGISTERS[operand.syntax]}_{text} << {operand.slices[0][0]})")
        else:
            terms += [f"(((({text}) >> {low}) & {(1 << size) - 1}) << {at})" for at, size, low in operand.slices]
    return " | ".join(terms)


def statements_for(row: Row, texts: Sequence[str]) -> list[str]:
    """A directive that emits the word, after checks that refuse an immediate which cannot be encoded."""
    checks = []
    for operand, text in zip(row.operands, texts, strict=True):
        if operand.syntax not in _REGISTERS:
            span = operand.values
            checks += [
                f".if (({text}) < {span[0]}) || (({text}) > {span[-1]}) || (({text}) & {span.step - 1})",
                f'.error "{operand.name} of {row.mnemonic} takes {span[0]} to {span[-1]}, in steps of {span.step}"',
                ".endif",
            ]
    return [*checks, f".4byte {word_expression(row, texts)}"]


def assembler_prelude(config: Config) -> list[str]:
    """Lines that define the registers' numbers, the plug-ins' symbols, and a macro for most instructions."""
    assert config.additions is not None
    lines = [".ifndef .Lplugin_m_", ".set .Lplugin_m_, 1"]
    for syntax, letter in _REGISTERS.items():
        lines += [f".set .Lplugin_{letter}_{name}, {number}" for name, number in WORDS[syntax].items()]
    lines += [f".set {name}, {number:#x}" for name, number in config.additions.symbols(config).items()]
    for declared in config.additions.instructions.values():
        if not any(operand.is_base for operand in declared.row.operands):
            lines.append(f".macro {declared.row.mnemonic} {', '.join(declared.names)}".rstrip())
            lines += [*statements_for(declared.row, [f"\\{name}" for name in declared.names]), ".endm"]
    return [*lines, ".endif"]


def c_header(config: Config) -> str:
    additions = config.additions
    assert additions is not None
    names = ", ".join(re.sub(r"[^\w.-]", "_", plugin.name) for plugin in (*additions.built_in, *additions.plugins))
    lines = [f"// Written by coralsim for: {names}", "#pragma once", "#include <stdint.h>", ""]
    lines += ["// The compiler moves no access to memory across it, as it may across one to a register."]
    lines += ['#define DEVICE_BARRIER() __asm__ volatile("" ::: "memory")', ""]
    lines += [f"#define CSR_{name.upper()} {number:#x}" for name, number in additions.csrs.items()]
    lines += [f"#define {_identifier(key).upper()} {int(config[key])}" for key in additions.settings]
    for device in additions.devices.values():
        lines += ["", *_device_lines(device, value_of(device.base, config))]
    lines += ["", "__asm__(", *(f"    {_string(line)}" for line in assembler_prelude(config)), ");"]
    for declared in additions.instructions.values():
        lines += ["", f"// {declared.row.mnemonic} {', '.join(declared.names)}".rstrip()]
        if declared.row.timing_class.is_vector:
            lines += [_vector_macro(declared, masked) for masked in (False, True)[: 1 + ("vm" in declared.names)]]
        else:
            lines.append(_scalar_function(declared))
    return "\n".join(lines) + "\n"


def _device_lines(device: DeviceType, base: int) -> list[str]:
    name = device.symbol
    lines = [f"#define {name('base')} {base:#x}u", f"#define {name('line')} {device.line}"]
    for each, register in device.registers.items():
        lines.append(f"#define {name(each)} (*(volatile uint32_t *){base + register.offset:#x}u)")
    if device.has_usual_protocol:
        lines += [
            f"static inline void {name('start').lower()}(void) {{",
            "  DEVICE_BARRIER();",
            f"  {name('control')} = {START_BIT};",
            "}",
            f"static inline uint32_t {name('wait').lower()}(void) {{",
            "  uint32_t status_;",
            f"  while ((status_ = {name('status')}) & {BUSY_BIT}) continue;",
            "  DEVICE_BARRIER();",
            "  return status_;",
            "}",
        ]
    return lines


def _identifier(name: str) -> str:
    return name.replace(".", "_")


def _string(line: str) -> str:
    return '"' + line.replace("\\", "\\\\").replace('"', '\\"') + '\\n"'


def _is_given(name: str, operand: Operand) -> bool:
    """Whether C passes it. A scalar destination that is not read is only the value."""
    return name != "vm" and (operand.reads or not operand.writes or operand.syntax is Syntax.V)


def _asm(declared: Declared, before: str, more_inputs: Sequence[str], masked: bool) -> str:
    """The result goes to `result_`, or to vd itself."""
    named = list(zip(declared.names, declared.row.operands, strict=True))
    texts = [("v0.t" if masked else "") if name == "vm" else f"%[{name}_]" for name, _ in named]
    outputs, inputs = [], list(more_inputs)
    for name, operand in named:
        constraint = _CONSTRAINTS.get(operand.syntax, "n")
        if operand.writes and operand.syntax is Syntax.V:
            outputs.append(f'[{name}_] "+&{"vd" if masked else constraint}"({name})')
        elif operand.writes:
            outputs.append(f'[{name}_] "{"+" if operand.reads else "="}{constraint}"(result_)')
        elif name != "vm":
            cast = f"({_C_TYPES[operand.syntax]})" if operand.syntax in _C_TYPES else ""
            inputs.append(f'[{name}_] "{constraint}"({cast}({name}))')
    clobbers = ['"vl"', '"vtype"'] * bool(before) + ['"memory"'] * ("memory" in declared.parameters)
    code = " ".join(map(_string, statements_for(declared.row, texts)))
    return f"__asm__ volatile({before}{code} : {', '.join(outputs)} : {', '.join(inputs)} : {', '.join(clobbers)});"


def _body(declared: Declared, statement: str) -> tuple[str, bool]:
    """The statements, and whether `result_` then has a value."""
    destination = declared.destination
    if destination is None or destination.syntax is Syntax.V:
        return statement, False
    old = f" = ({declared.names[declared.row.operands.index(destination)]})" if destination.reads else ""
    return f"{_C_TYPES[destination.syntax]} result_{old}; {statement}", True


def _macro(name: str, parameters: Sequence[str], body: str, has_value: bool) -> str:
    return (
        f"#define {name}({', '.join(parameters)}) __extension__({{ {body} {'result_' if has_value else '(void)0'}; }})"
    )


def _scalar_function(declared: Declared) -> str:
    """An immediate must be a constant even without optimisation, so an instruction with one is a macro."""
    name = _identifier(declared.row.mnemonic)
    given = {
        each: operand
        for each, operand in zip(declared.names, declared.row.operands, strict=True)
        if _is_given(each, operand)
    }
    body, has_value = _body(declared, _asm(declared, "", [], False))
    if any(operand.syntax not in _C_TYPES for operand in given.values()):
        return _macro(name, list(given), body, has_value)
    result = _C_TYPES[declared.destination.syntax] if declared.destination else "void"
    parameters = ", ".join(f"{_C_TYPES[operand.syntax]} {each}" for each, operand in given.items()) or "void"
    return f"static inline {result} {name}({parameters}) {{\n  {body}{' return result_;' * has_value}\n}}"


def _vector_macro(declared: Declared, masked: bool) -> str:
    given = [
        name for name, operand in zip(declared.names, declared.row.operands, strict=True) if _is_given(name, operand)
    ]
    configure = '"vsetvli zero, %[vl_], " #sew ", " #lmul ", tu, mu\\n" '
    inputs = ['[vl_] "r"((uint32_t)(vl))', *['"vm"(mask)'] * masked]
    body, has_value = _body(declared, _asm(declared, configure, inputs, masked))
    name = _identifier(declared.row.mnemonic) + "_m" * masked
    return _macro(name, ["sew", "lmul", *["mask"] * masked, *given, "vl"], body, has_value)
