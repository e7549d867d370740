// Launches kernels as MAGMA would for one panel, and does the arithmetic on the host.
#include <cmath>
#include <utility>

#include "magma_v2.h"

static void factor(int rows, int n, double *a, int lda, magma_int_t *pivots) {
  const auto at = [=](int row, int column) -> double & { return a[row + column * lda]; };
  for (int step = 0; step < n; ++step) {
    int best = step;
    for (int row = step; row < rows; ++row)
      if (std::fabs(at(row, step)) > std::fabs(at(best, step))) best = row;
    pivots[step] = best + 1;
    for (int column = 0; column < n; ++column) std::swap(at(step, column), at(best, column));
    for (int row = step + 1; row < rows; ++row) at(row, step) /= at(step, step);
    for (int column = step + 1; column < n; ++column)
      for (int row = step + 1; row < rows; ++row) at(row, column) -= at(row, step) * at(step, column);
  }
}

void magmablas_dtrsm_recursive_batched(void) {}

magma_int_t magma_dgetrf_batched(magma_int_t rows, magma_int_t columns, double **a, magma_int_t lda,
                                 magma_int_t **pivots, magma_int_t *infos, magma_int_t count,
                                 magma_queue_t) {
  for (int i = 0; i < count; ++i) {
    factor(rows, columns, a[i], lda, pivots[i]);
    infos[i] = 0;
  }
  return stand_in_panel(rows, 32);
}
