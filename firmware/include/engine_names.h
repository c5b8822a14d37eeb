// Included before every C file, so that its inline assembly can name the engines' CSRs.
#ifndef CORALNPU_ENGINE_NAMES_H
#define CORALNPU_ENGINE_NAMES_H
__asm__(".include \"engine_names.s\"");
#endif
