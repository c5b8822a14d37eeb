// Output to the host. There are no files: stdout and stderr are both the guest's output.
#ifndef CORALNPU_STDIO_H
#define CORALNPU_STDIO_H

#include <stdarg.h>
#include <stddef.h>

typedef struct FILE FILE;
#define stdout ((FILE *)1)
#define stderr ((FILE *)2)
#define EOF (-1)

int printf(const char *format, ...);
int vprintf(const char *format, va_list arguments);
int sprintf(char *text, const char *format, ...);
int snprintf(char *text, size_t size, const char *format, ...);
int vsnprintf(char *text, size_t size, const char *format, va_list arguments);
int puts(const char *text);
int putchar(int character);

#define fprintf(stream, ...) ((void)(stream), printf(__VA_ARGS__))
static inline int fflush(FILE *stream) { return (void)stream, 0; }

#endif
