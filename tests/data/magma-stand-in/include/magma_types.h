#pragma once

#include "magma_config.h"

#ifndef AS_2_9_0 /* which uses bool all the same */
#include <stdbool.h>
#endif

typedef int magma_int_t;
typedef struct magma_queue *magma_queue_t;
