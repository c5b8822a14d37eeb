// What the libraries call in place of fdiv.s and fsqrt.s.
#include "../runtime/exact.h"

float __divide_exactly(float dividend, float divisor) { return divide_exactly(dividend, divisor); }
float __root_exactly(float square) { return root_exactly(square); }
