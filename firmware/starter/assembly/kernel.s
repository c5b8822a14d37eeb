# A kernel computes, and knows only the DTCM.

# scale_kernel(in, out, count, gain): out[i] = in[i] * gain / 16, rounded to nearest and saturated.
    .text
scale_kernel:
    csrwi   vxrm, 0                     # round to nearest
1:  vsetvli t0, a2, e8, m4, ta, ma
    vle8.v  v4, (a0)
    vwmul.vx v8, v4, a3
    vnclip.wi v16, v8, 4
    vse8.v  v16, (a1)
    add     a0, a0, t0
    add     a1, a1, t0
    sub     a2, a2, t0
    bnez    a2, 1b
    ret
