# Apart from engine_names.s, since a C file that does not include coralnpu.h may use these names for its own things.

    .set ENABLE, 0x1
    .set START, 0x2
    .set START_BIT, 0x2
    .set BUSY_BIT, 0x1
    .set DONE_BIT, 0x2
    .set ERROR_BIT, 0x4
