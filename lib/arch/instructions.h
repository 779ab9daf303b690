// Recognises calls and jumps in machine code.
#pragma once

#if defined(__x86_64__)
#include "lib/arch/x86_64/instructions.h"
#else
#error "gpuprof supports x86-64 only"
#endif
