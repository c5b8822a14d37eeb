// There is one thread, and no atomic instruction.
#define a_cas a_cas
static inline int a_cas(volatile int *place, int expected, int value) {
    int old = *place;
    if (old == expected) *place = value;
    return old;
}
