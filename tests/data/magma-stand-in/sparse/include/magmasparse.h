#pragma once

#include "magma_v2.h"

#ifdef __cplusplus
extern "C" {
#endif

int stand_in_close(cusparseHandle_t sparse);
void stand_in_csrmv(int rows, const int *starts, const int *columns, const float *values,
                    const float *x, float *y);

#ifdef __cplusplus
}
#endif
