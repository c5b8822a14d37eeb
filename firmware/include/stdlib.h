#ifndef CORALNPU_STDLIB_H
#define CORALNPU_STDLIB_H

#include <stddef.h>

#define EXIT_SUCCESS 0
#define EXIT_FAILURE 1
#define RAND_MAX 0x7FFF

__attribute__((noreturn)) void exit(int status);
__attribute__((noreturn)) void abort(void);
int rand(void);
void srand(unsigned seed);

#define CORALNPU_NO_HEAP __attribute__((unavailable("there is no heap; use a global array, with DRAM_BSS if large")))
CORALNPU_NO_HEAP void *malloc(size_t size);
CORALNPU_NO_HEAP void *calloc(size_t count, size_t size);

#define abs __builtin_abs
#define labs __builtin_labs
#define llabs __builtin_llabs

#endif
