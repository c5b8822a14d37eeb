// There is no heap.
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

#define abs __builtin_abs
#define labs __builtin_labs
#define llabs __builtin_llabs

#endif
