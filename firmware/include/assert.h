#undef assert
#ifdef NDEBUG
#define assert(condition) ((void)0)
#else
// The host names the line, which saves the room that a message would take in the ITCM.
#define assert(condition) ((condition) ? (void)0 : __builtin_debugtrap())
#endif

#if !defined __cplusplus && __STDC_VERSION__ < 202311L
#define static_assert _Static_assert
#endif
