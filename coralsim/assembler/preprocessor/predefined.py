"""The macros that compilers for RV32 predefine, beside those of the machine's extensions."""

# The bytes of C's types.
_SIZES = {
    "SHORT": 2, "INT": 4, "LONG": 4, "LONG_LONG": 8, "POINTER": 4, "SIZE_T": 4, "PTRDIFF_T": 4, "WCHAR_T": 4,
    "WINT_T": 4, "FLOAT": 4, "DOUBLE": 8, "LONG_DOUBLE": 16,
}  # fmt: skip
_STDINT_BITS = {
    **{f"INT{kind}{bits}": bits for kind in ("", "_LEAST", "_FAST") for bits in (8, 16, 32, 64)},
    "INTPTR": 32,
    "INTMAX": 64,
}
_SIGNED_BITS = {
    "SCHAR": 8, "SHRT": 16, "INT": 32, "LONG": 32, "LONG_LONG": 64, "PTRDIFF": 32, "WCHAR": 32, **_STDINT_BITS,
}  # fmt: skip
_UNSIGNED_BITS = {"SIZE": 32, "WINT": 32, **{f"U{name}": bits for name, bits in _STDINT_BITS.items()}}

PREDEFINED: dict[str, object] = {
    **dict.fromkeys(("__ASSEMBLER__", "__ELF__", "__STDC__", "__STDC_HOSTED__", "__coralsim__"), 1),
    **dict.fromkeys(("_ILP32", "__ILP32__", "__LITTLE_ENDIAN__", "__CHAR_UNSIGNED__"), 1),
    **dict.fromkeys(("__riscv_float_abi_soft", "__riscv_cmodel_medlow", "__riscv_arch_test"), 1),
    "__riscv_misaligned_avoid": 1,
    "__riscv_zmmul": 1_000_000,
    "__GNUC__": 4,
    "__GNUC_MINOR__": 2,
    "__GNUC_PATCHLEVEL__": 1,
    "__ORDER_LITTLE_ENDIAN__": 1234,
    "__ORDER_BIG_ENDIAN__": 4321,
    "__ORDER_PDP_ENDIAN__": 3412,
    "__BYTE_ORDER__": "__ORDER_LITTLE_ENDIAN__",
    "__FLOAT_WORD_ORDER__": "__ORDER_LITTLE_ENDIAN__",
    "__USER_LABEL_PREFIX__": "",
    "__REGISTER_PREFIX__": "",
    "__CHAR_BIT__": 8,
    "__BIGGEST_ALIGNMENT__": 16,
    "__POINTER_WIDTH__": 32,
    "__LLONG_WIDTH__": 64,
    **{f"__SIZEOF_{name}__": size for name, size in _SIZES.items()},
    **{f"__{name}_WIDTH__": bits for name, bits in (_SIGNED_BITS | _UNSIGNED_BITS).items()},
    **{f"__{name}_MAX__": (1 << bits - 1) - 1 for name, bits in _SIGNED_BITS.items()},
    **{f"__{name}_MAX__": f"{(1 << bits) - 1}{'U' * (bits > 16)}" for name, bits in _UNSIGNED_BITS.items()},
}
