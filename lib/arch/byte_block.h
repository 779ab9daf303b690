// Compares many bytes at once.
#pragma once

#if defined(__x86_64__)
#include "lib/arch/x86_64/byte_block.h"
#else
#error "gpuprof supports x86-64 only"
#endif
