#include "demo.h"

const char *demo_version(void) { return DEMO_VERSION; }
