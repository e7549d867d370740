// Like MAGMA, this takes a failed launch as the sign to try a narrower kernel, and clears no error.
#include "magma_v2.h"

static magma_int_t in_strips(int rows, int columns, int widest) {
  if (columns <= widest) return magma_dgetf2_fused_batched(rows, columns);
  const int left = columns / 2;
  if (const magma_int_t refused = in_strips(rows, left, widest)) return refused;
  magmablas_dtrsm_recursive_batched();
  in_strips(rows - left, columns - left, widest);  // as in MAGMA, nobody looks at this result
  return 0;
}

magma_int_t stand_in_panel(int rows, int columns) {
  return in_strips(rows, columns, 32) == 0 ? 0 : in_strips(rows, columns, 16);
}
