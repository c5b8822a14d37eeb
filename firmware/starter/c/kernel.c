// A kernel computes, and knows only the DTCM.
#include <riscv_vector.h>
#include <stdint.h>

// out[i] = in[i] * gain / 16, rounded to nearest and saturated.
void scale_kernel(const int8_t *in, int8_t *out, int count, int8_t gain) {
    for (int vl; count > 0; count -= vl, in += vl, out += vl) {
        vl = __riscv_vsetvl_e8m4(count);
        vint16m8_t products = __riscv_vwmul(__riscv_vle8_v_i8m4(in, vl), gain, vl);
        __riscv_vse8(out, __riscv_vnclip(products, 4, __RISCV_VXRM_RNU, vl), vl);
    }
}
