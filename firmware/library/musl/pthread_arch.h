// The one thread is a variable, which leaves tp to the program.
extern struct __pthread __only_thread;
static inline uintptr_t __get_tp(void) { return (uintptr_t)&__only_thread; }

#define MC_PC __gregs[0]
