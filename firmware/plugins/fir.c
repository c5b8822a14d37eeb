// Filters one signal twice, on the core and on the device of fir.py, and compares the results and the cycles.
#include <coralnpu.h>
#include <coralnpu_plugins.h>
#include <stdio.h>
#include <string.h>

enum { TAPS = 32, COUNT = 1024 };

int16_t weights[TAPS], samples[COUNT + TAPS - 1], by_core[COUNT], by_device[COUNT];

__attribute__((noinline)) static void filter_on_core(void) {
  for (int i = 0; i < COUNT; i++) {
    int32_t sum = 0;
    for (int tap = 0; tap < TAPS; tap++) sum += samples[i + tap] * weights[tap];
    by_core[i] = sum >> 15;
  }
}

__attribute__((noinline)) static void filter_on_device(void) {
  FIR_SOURCE = (uint32_t)samples;
  FIR_DESTINATION = (uint32_t)by_device;
  FIR_COUNT = COUNT;
  FIR_WEIGHTS = (uint32_t)weights;
  FIR_TAPS = TAPS;
  fir_start();
  fir_wait();
}

int main(void) {
  for (int i = 0; i < TAPS; i++) weights[i] = 64 * (i < TAPS / 2 ? i + 1 : TAPS - i);
  for (int i = 0; i < COUNT + TAPS - 1; i++) samples[i] = i * 7919 % 20000 - 10000;

  uint32_t before = cycle_count();
  filter_on_core();
  uint32_t between = cycle_count();
  filter_on_device();
  uint32_t after = cycle_count();

  printf("core %u cycles, device %u cycles, peak %d\n", (unsigned)(between - before), (unsigned)(after - between),
         (int)FIR_PEAK);
  return memcmp(by_core, by_device, sizeof by_core) != 0;
}
