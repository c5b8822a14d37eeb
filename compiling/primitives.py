"""Python has no cheap way to count or reinterpret bits, or to index without a check. These get C for their bodies.

The Python body says what each must do, and runs in its place when the core is not compiled.
"""

_UNALIGNED = """
typedef uint16_t __attribute__((aligned(1), may_alias)) half;
typedef uint32_t __attribute__((aligned(1), may_alias)) word;
uint8_t *at = $data.items + $start;
"""

# `$name` is a parameter. mypyc's None is 1.
PRIMITIVES = {
    "memory.unchecked": {
        "unchecked_item": "return $items.items[$index];",
        "unchecked_set": "$items.items[$index] = $value; return 1;",
        "unchecked_word": "return $words.items[$index];",
        "unchecked_set_word": "$words.items[$index] = $value; return 1;",
        "unchecked_read": _UNALIGNED + "return $size == 4 ? *(word *)at : $size == 1 ? *at : *(half *)at;",
        "unchecked_write": _UNALIGNED
        + """if ($size == 4) *(word *)at = $value;
            else if ($size == 1) *at = $value;
            else *(half *)at = $value;
            return 1;""",
        # The compiler moves a constant size without a call.
        "unchecked_move": """uint8_t *into = $into.items + $first, *from = $source.items + $start;
            if ($size == 16) memmove(into, from, 16);
            else memmove(into, from, $size);
            return 1;""",
        "unchecked_import": "memcpy($into.items + $first, PyBytes_AS_STRING($source) + $start, $size); return 1;",
    },
    "core.bits": {
        "trailing_zeros": "return __builtin_ctzll($value);",
        "significant_bits": "return $value ? 64 - __builtin_clzll($value) : 0;",
    },
    "core.softfloat": {
        "_double_of": "union { uint32_t bits; float value; } cast = { $a }; return cast.value;",
        "_nearest_to": "union { float value; uint32_t bits; } cast = { (float)$double }; return cast.bits;",
        "_bits_of": "union { double value; int64_t bits; } cast = { $double }; return cast.bits;",
    },
}
