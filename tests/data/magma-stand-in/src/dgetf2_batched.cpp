// Like MAGMA, this takes a failed launch as the sign to try a narrower kernel, and clears no error.
#include <algorithm>
#include <vector>

#include "magma_v2.h"

// Needs no large kernel. As in MAGMA, only the patch calls it for a part of a panel.
[[maybe_unused]] static magma_int_t magma_dgetf2_batched_v1(int, int columns, double **, int,
                                                            int column, int, int **, int *done, int,
                                                            int, magma_queue_t) {
  for (int i = 0; i < columns; ++i) ++done[column + i];
  return 0;
}

static magma_int_t in_strips(int rows, int first, int columns, int widest, int *done) {
  double **none = nullptr;
  if (columns <= widest)
    return magma_dgetf2_fused_batched(rows, columns, none, first, first, 0, nullptr, done, 1, {});
  const int left = columns / 2;
  if (const magma_int_t refused = in_strips(rows, first, left, widest, done)) return refused;
  magmablas_dtrsm_recursive_batched();
  // As in MAGMA, nobody looks at this result.
  in_strips(rows - left, first + left, columns - left, widest, done);
  return 0;
}

// The number of columns that were not factored exactly once.
magma_int_t stand_in_panel(int rows, int columns) {
  std::vector<int> done(columns);
  if (in_strips(rows, 0, columns, 32, done.data())) in_strips(rows, 0, columns, 16, done.data());
  return columns - std::count(done.begin(), done.end(), 1);
}
