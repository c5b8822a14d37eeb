/* Where each section goes. It follows a MEMORY command with the regions ITCM, DTCM, EXTMEM and DDR.

   The runtime has a section for each function and variable, so that --gc-sections drops what is not used. A program's
   own sections are kept, since the host may call or write to what the guest never refers to. */

ENTRY(_start)

SECTIONS {
    .text : {
        /* The runtime's start-up code goes if the program has its own. */
        KEEP(*(.init)) *(._init) *(.text.__exit) *(.crt)
        KEEP(*(.text)) *(.text.*)
    } > ITCM
    .rodata : ALIGN(16) { KEEP(*(.rodata)) *(.rodata.* .srodata .srodata.*) } > ITCM
    .init_array : ALIGN(4) {
        __init_array_start = .;
        KEEP(*(SORT_BY_INIT_PRIORITY(.init_array.*) .init_array))
        __init_array_end = .;
        PROVIDE(__fini_array_start = .);
        KEEP(*(SORT_BY_INIT_PRIORITY(.fini_array.*) .fini_array))
        PROVIDE(__fini_array_end = .);
    } > ITCM

    /* There is one thread, and it uses the thread-locals where they are loaded. Linkers give .tbss no room of its own,
       so .data begins with zeros that cover it. */
    __tdata_start = ORIGIN(DTCM);
    .tdata : { KEEP(*(.tdata)) *(.tdata.*) } > DTCM
    .tbss : { KEEP(*(.tbss .tcommon)) *(.tbss.*) } > DTCM
    .data : ALIGN(16) {
        . += SIZEOF(.tbss) ? MAX(ADDR(.tbss) + SIZEOF(.tbss), ABSOLUTE(.)) - ABSOLUTE(.) : 0;
        KEEP(*(.data)) *(.data.* .sdata .sdata.*)
    } > DTCM
    .dtcm_data : ALIGN(16) { KEEP(*(.dtcm_data .dtcm_data.*)) } > DTCM
    .bss (NOLOAD) : ALIGN(16) {
        __bss_start = .;
        KEEP(*(.bss COMMON)) *(.bss.* .sbss .sbss.*)
        __bss_end = .;
    } > DTCM

    __quarter = LENGTH(DTCM) / 4;
    .dtcm_bank0 : ALIGN(16) { KEEP(*(.dtcm_bank0)) } > DTCM
    .dtcm_bank1 MAX(ALIGN(32), ORIGIN(DTCM) + 1 * __quarter) : { KEEP(*(.dtcm_bank1)) } > DTCM
    .dtcm_bank2 MAX(ALIGN(32), ORIGIN(DTCM) + 2 * __quarter) : { KEEP(*(.dtcm_bank2)) } > DTCM
    .dtcm_bank3 MAX(ALIGN(32), ORIGIN(DTCM) + 3 * __quarter) : { KEEP(*(.dtcm_bank3)) } > DTCM

    __free_start = SIZEOF(.dtcm_bank3) ? ADDR(.dtcm_bank3) + SIZEOF(.dtcm_bank3)
                 : SIZEOF(.dtcm_bank2) ? ADDR(.dtcm_bank2) + SIZEOF(.dtcm_bank2)
                 : SIZEOF(.dtcm_bank1) ? ADDR(.dtcm_bank1) + SIZEOF(.dtcm_bank1)
                 : SIZEOF(.dtcm_bank0) ? ADDR(.dtcm_bank0) + SIZEOF(.dtcm_bank0) : __bss_end;
    __stack_end__ = ORIGIN(DTCM) + LENGTH(DTCM);

    /* The stack has all that is left, or a quarter of that if a heap is below it. */
    __free_size = __stack_end__ > ABSOLUTE(__free_start) ? __stack_end__ - ABSOLUTE(__free_start) : 0;
    __stack_share = MIN(__free_size, DEFINED(__stack_size__) ? __stack_size__ : MAX(1K, __free_size / 64 * 16));
    __stack_start__ = DEFINED(__heap) && !DEFINED(__heap_start__) && __free_size
                    ? __stack_end__ - __stack_share : __free_start;
    PROVIDE(__heap_start__ = __free_start);
    PROVIDE(__heap_end__ = __stack_start__);

    /* A network's own arena goes if the program supplies one. */
    .extdata : ALIGN(16) { KEEP(*(.extdata .extdata.*)) } > EXTMEM
    .extbss (NOLOAD) : ALIGN(16) { *(.extbss.arena) KEEP(*(.extbss .extbss.*)) } > EXTMEM
    .ddr_data : ALIGN(16) { KEEP(*(.ddr_data .ddr_data.*)) } > DDR
    .ddr_bss (NOLOAD) : ALIGN(16) { *(.ddr_bss.arena) KEEP(*(.ddr_bss .ddr_bss.*)) } > DDR

    /* The names that upstream's start-up code uses. */
    PROVIDE(_global_pointer = 0);
    PROVIDE(__bss_start__ = __bss_start);
    PROVIDE(__bss_end__ = ALIGN(__bss_end, 4));
    PROVIDE(__init_array_start__ = __init_array_start);
    PROVIDE(__init_array_end__ = __init_array_end);
    PROVIDE(__fini_array_start__ = __init_array_end);
    PROVIDE(__fini_array_end__ = ADDR(.init_array) + SIZEOF(.init_array));

    /DISCARD/ : { *(.eh_frame .gcc_except_table .gcc_except_table.*) }
}

/* If the data alone is too large, the linker says by how much. */
ASSERT(__stack_start__ + 1K <= __stack_end__ || __stack_start__ > __stack_end__,
       "the data will not fit in the DTCM beside 1 KiB of stack")
ASSERT(!SIZEOF(.dtcm_bank0) || ADDR(.dtcm_bank0) + SIZEOF(.dtcm_bank0) <= ORIGIN(DTCM) + 1 * __quarter,
       "DTCM_BANK(0) will not fit in its quarter of the DTCM, after the other globals")
ASSERT(!SIZEOF(.dtcm_bank1) || ADDR(.dtcm_bank1) + SIZEOF(.dtcm_bank1) <= ORIGIN(DTCM) + 2 * __quarter,
       "DTCM_BANK(1) will not fit in its quarter of the DTCM")
ASSERT(!SIZEOF(.dtcm_bank2) || ADDR(.dtcm_bank2) + SIZEOF(.dtcm_bank2) <= ORIGIN(DTCM) + 3 * __quarter,
       "DTCM_BANK(2) will not fit in its quarter of the DTCM")
