// stdout and stderr have no buffer, so that they keep in step with the runtime's printf, which writes to the host.
#include <stdarg.h>

#include "../../runtime/runtime.h"
#include "stdio_impl.h"

#undef stdout
#undef stderr

static size_t write_to_host(FILE *stream, const unsigned char *bytes, size_t size) {
    if (stream->wpos != stream->wbase) __host_write((const char *)stream->wbase, stream->wpos - stream->wbase);
    stream->wpos = stream->wbase;
    if (size) __host_write((const char *)bytes, size);
    return size;
}

static off_t cannot_seek(FILE *stream, off_t offset, int origin) { return -1; }
static int stay_open(FILE *stream) { return 0; }

#define CONSOLE(number) \
    {.fd = number, .flags = F_PERM | F_NORD, .lbf = EOF, .lock = -1, \
     .write = write_to_host, .seek = cannot_seek, .close = stay_open}

hidden FILE __stdout_FILE = CONSOLE(1);
hidden FILE __stderr_FILE = CONSOLE(2);
FILE *const stdout = &__stdout_FILE;
FILE *const stderr = &__stderr_FILE;

// musl's own needs long doubles, and is larger than the default ITCM.
REPLACEABLE int vfprintf(FILE *stream, const char *format, va_list arguments) {
    if (stream == stdout || stream == stderr) return vprintf(format, arguments);
    va_list again;
    va_copy(again, arguments);
    int size = vsnprintf(NULL, 0, format, again);
    char text[size + 1];
    vsnprintf(text, size + 1, format, arguments);
    return fwrite(text, 1, size, stream) == size ? size : -1;
}
