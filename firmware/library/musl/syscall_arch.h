// musl's calls to Linux. Those that the host can serve are in system.c.
#define __SYSCALL_LL_E(x) (long)(x), (long)((long long)(x) >> 32)
#define __SYSCALL_LL_O(x) __SYSCALL_LL_E(x)

long __system_call(long call, long a, long b, long c, long d, long e);

static inline long __syscall0(long n) { return __system_call(n, 0, 0, 0, 0, 0); }
static inline long __syscall1(long n, long a) { return __system_call(n, a, 0, 0, 0, 0); }
static inline long __syscall2(long n, long a, long b) { return __system_call(n, a, b, 0, 0, 0); }
static inline long __syscall3(long n, long a, long b, long c) { return __system_call(n, a, b, c, 0, 0); }
static inline long __syscall4(long n, long a, long b, long c, long d) { return __system_call(n, a, b, c, d, 0); }
static inline long __syscall5(long n, long a, long b, long c, long d, long e) { return __system_call(n, a, b, c, d, e); }
static inline long __syscall6(long n, long a, long b, long c, long d, long e, long f) {
    return __system_call(n, a, b, c, d, e);
}
