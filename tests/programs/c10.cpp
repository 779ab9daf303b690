// Has the name of PyTorch's core library, and none of the functions that the
// agent hooks.
#include <cstdlib>

extern "C" void* allocate() { return std::malloc(1); }
