#include "tiny.h"
#include "tiny_config.h"

int tiny_answer() { return 42 + TINY_EXTRA; }
