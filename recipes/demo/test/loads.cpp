// The installed library loads and answers, with no GPU.
#include <demo.h>
#include <stdio.h>

int main() {
  int major, minor, patch;
  float total = 1;
  printf("demo %s\n", demo_version());
  if (sscanf(demo_version(), "%d.%d.%d", &major, &minor, &patch) != 3) return 1;
  if (demo_sum(0, nullptr, &total) != 0 || total != 0) {
    printf("the sum of nothing came out as %g\n", total);
    return 1;
  }
  return 0;
}
