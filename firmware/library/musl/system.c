// What musl expects of Linux and of its own start-up code.
#include <fcntl.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

#include "../../runtime/runtime.h"
#include "pthread_impl.h"
#include "stdio_impl.h"

struct __libc __libc;
struct pthread __only_thread = {.locale = &__libc.global_locale};

int *__errno_location(void) {
    static int number;
    return &number;
}
weak_alias(__errno_location, ___errno_location);

int __lockfile(FILE *stream) { return 0; }
void __unlockfile(FILE *stream) {}

static long transfer(long call, long file, const struct iovec *pieces, long count) {
    long total = 0;
    for (; count; count--, pieces++) {
        long done = __host_call(call, file, (long)pieces->iov_base, pieces->iov_len, 0);
        if (done < 0) return total ? total : done;
        total += done;
        if (done < pieces->iov_len) break;
    }
    return total;
}

long __system_call(long call, long a, long b, long c, long d, long e) {
    switch (call) {
    case SYS_read: case SYS_write: case SYS_close: return __host_call(call, a, b, c, 0);
    case SYS_readv: return transfer(HOST_READ, a, (const struct iovec *)b, c);
    case SYS_writev: return transfer(HOST_WRITE, a, (const struct iovec *)b, c);
    case SYS_openat: return __host_call(HOST_OPEN, a, b, strlen((const char *)b) + 1, c);
    case SYS__llseek: {
        long position = __host_call(HOST_SEEK, a, c, e, 0);
        *(off_t *)d = position;
        return position < 0 ? position : 0;
    }
    default: return -ENOSYS;
    }
}

REPLACEABLE int close(int file) { return syscall(SYS_close, file); }
