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

void *malloc(size_t size);
void *calloc(size_t count, size_t size);
void *realloc(void *pointer, size_t size);
void *aligned_alloc(size_t alignment, size_t size);
void free(void *pointer);

#define abs __builtin_abs
#define labs __builtin_labs
#define llabs __builtin_llabs

#endif
