// The problem that a GEMM example's main solves. -D changes its shape, and --load a=FILE.npy its data.
#pragma once

#include "example.h"

#ifndef M
#define M 64
#endif
#ifndef N
#define N 32
#endif
#ifndef K
#define K 256
#endif

DRAM_INPUT(int8_t, a, M * K, ".Lrandom");
DRAM_INPUT(int8_t, b, K * N, ".Lrandom");
