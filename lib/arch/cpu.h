// Registers, pages, ELF types and the cycle counter.
#pragma once

#if defined(__x86_64__)
#include "lib/arch/x86_64/cpu.h"
#else
#error "gpuprof supports x86-64 only"
#endif
