// System calls, and what a ptrace stop does to them.
#pragma once

#if defined(__x86_64__)
#include "lib/arch/x86_64/syscalls.h"
#else
#error "gpuprof supports x86-64 only"
#endif
