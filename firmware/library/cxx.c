// What compiled C++ asks of its surroundings.
#include <stdarg.h>

#include "../runtime/runtime.h"

REPLACEABLE void *__dso_handle;

REPLACEABLE void __cxa_pure_virtual(void) { __builtin_debugtrap(); }

// How libc++ ends where it would have thrown. Its own needs all of printf, though its messages have only %s.
void give_up(const char *format, ...) __asm__("_ZNSt3__122__libcpp_verbose_abortEPKcz");
REPLACEABLE void give_up(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    for (; *format; format++) {
        if (format[0] == '%' && format[1] == 's') {
            const char *text = va_arg(arguments, const char *);
            __host_write(text, __builtin_strlen(text));
            format++;
        } else {
            __host_write(format, 1);
        }
    }
    __host_write("\n", 1);
    __builtin_debugtrap();
}
