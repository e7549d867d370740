#include <cuda_profiler_api.h>  // as MAGMA's sparse library does; it is a package of its own

#include "magmasparse.h"

int stand_in_close(cusparseHandle_t sparse) { return cusparseDestroy(sparse); }
