#include "magmasparse.h"

__global__ void csrmv_kernel(int rows, const int *starts, const int *columns, const float *values,
                             const float *x, float *y) {
  const int row = blockIdx.x * blockDim.x + threadIdx.x;
  if (row >= rows) return;
  float dot = 0;
  for (int at = starts[row]; at < starts[row + 1]; ++at) dot += values[at] * x[columns[at]];
  y[row] = dot;
}

void stand_in_csrmv(int rows, const int *starts, const int *columns, const float *values,
                    const float *x, float *y) {
  csrmv_kernel<<<(rows + 255) / 256, 256>>>(rows, starts, columns, values, x, y);
}
