// Each kernel gives what the CPU gives. The values are small whole numbers, so floats are exact.
#include <demo.h>
#include <stdio.h>
#include <string.h>

constexpr int N = 100003;  // more than one pass of the grid, and no multiple of a warp

static float x[N], y[N], expected_y[N];
static unsigned char bytes[N];
static unsigned counts[DEMO_BINS], expected_counts[DEMO_BINS];

static int failed(const char *kernel, int status, bool is_right) {
  if (status != 0)
    printf("%s: error %d\n", kernel, status);
  else
    printf("%s: %s\n", kernel, is_right ? "ok" : "wrong result");
  return status != 0 || !is_right;
}

int main() {
  float total, expected_total = 0;
  for (int i = 0; i < N; ++i) {
    x[i] = i % 7;
    y[i] = i % 5;
    bytes[i] = (unsigned char)(i * (i % 11));
    expected_y[i] = 3 * x[i] + y[i];
    expected_total += x[i];
    ++expected_counts[bytes[i]];
  }

  int status = demo_saxpy(N, 3, x, y);
  int failures = failed("saxpy", status, memcmp(y, expected_y, sizeof y) == 0);
  status = demo_sum(N, x, &total);
  failures += failed("sum", status, total == expected_total);
  status = demo_histogram(N, bytes, counts);
  failures += failed("histogram", status, memcmp(counts, expected_counts, sizeof counts) == 0);
  return failures;
}
