#include "magmasparse.h"

int stand_in_close(cusparseHandle_t sparse) { return cusparseDestroy(sparse); }
