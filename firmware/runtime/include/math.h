// Single precision only.
#ifndef CORALNPU_MATH_H
#define CORALNPU_MATH_H

#define INFINITY __builtin_inff()
#define NAN __builtin_nanf("")
#define M_PI 3.14159265358979323846

#define isnan __builtin_isnan
#define isinf __builtin_isinf
#define isfinite __builtin_isfinite
#define signbit __builtin_signbit

// These become a few instructions.
#define sqrtf __builtin_sqrtf
#define fabsf __builtin_fabsf
#define fminf __builtin_fminf
#define fmaxf __builtin_fmaxf
#define fmaf __builtin_fmaf
#define copysignf __builtin_copysignf
#define floorf __builtin_floorf
#define ceilf __builtin_ceilf
#define truncf __builtin_truncf
#define roundf __builtin_roundf
#define rintf __builtin_rintf
#define lrintf __builtin_lrintf
#define lroundf __builtin_lroundf

// Within three units in the last place.
float expf(float x);
float logf(float x);
float tanhf(float x);

#endif
