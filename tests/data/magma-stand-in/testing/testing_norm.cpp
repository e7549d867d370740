#include "magma_v2.h"

int main() {
  const float sides[] = {3, 4};
  return stand_in_norm(2, sides) == 5 ? 0 : 1;
}
