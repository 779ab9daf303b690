// Makes a stopped thread of another process load a library.
#pragma once

#if defined(__x86_64__)
#include "lib/arch/x86_64/thread_borrowing.h"
#else
#error "gpuprof supports x86-64 only"
#endif
