// Joins the C library that a gcc brings, newlib or picolibc, to the host.
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "../runtime/runtime.h"

#ifdef __PICOLIBC__
#define SYSTEM(name) name

static int put(char character, FILE *stream) { return __host_write(&character, 1), (unsigned char)character; }
static int get(FILE *stream) {
    unsigned char character;
    return read(STDIN_FILENO, &character, 1) == 1 ? character : _FDEV_EOF;
}

static FILE console = FDEV_SETUP_STREAM(put, get, NULL, _FDEV_SETUP_RW);
REPLACEABLE FILE *const stdin = &console;
REPLACEABLE FILE *const stdout = &console;
REPLACEABLE FILE *const stderr = &console;
#else
#define SYSTEM(name) _##name

// Start-up code with constructors in .init_array alone has nothing to do in these.
REPLACEABLE void _init(void) {}
REPLACEABLE void _fini(void) {}
#endif

static long checked(long result) { return result < 0 ? (errno = -result, -1) : result; }

REPLACEABLE ssize_t SYSTEM(write)(int file, const void *bytes, size_t size) {
    return checked(__host_call(HOST_WRITE, file, (long)bytes, size, 0));
}

REPLACEABLE ssize_t SYSTEM(read)(int file, void *bytes, size_t size) {
    return checked(__host_call(HOST_READ, file, (long)bytes, size, 0));
}

REPLACEABLE int SYSTEM(open)(const char *name, int flags, ...) {
    int as_linux = (flags & O_ACCMODE) | (flags & O_CREAT ? 0x40 : 0) | (flags & O_EXCL ? 0x80 : 0) |
                   (flags & O_TRUNC ? 0x200 : 0) | (flags & O_APPEND ? 0x400 : 0);
    return checked(__host_call(HOST_OPEN, 0, (long)name, strlen(name) + 1, as_linux));
}

REPLACEABLE off_t SYSTEM(lseek)(int file, off_t offset, int origin) {
    return checked(__host_call(HOST_SEEK, file, offset, origin, 0));
}

REPLACEABLE int SYSTEM(close)(int file) { return checked(__host_call(HOST_CLOSE, file, 0, 0, 0)); }
REPLACEABLE int SYSTEM(isatty)(int file) { return file <= STDERR_FILENO; }

REPLACEABLE int SYSTEM(fstat)(int file, struct stat *status) {
    *status = (struct stat){.st_mode = file <= STDERR_FILENO ? S_IFCHR : S_IFIFO};
    return 0;
}
