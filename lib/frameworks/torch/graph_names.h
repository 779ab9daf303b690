// The names by which the agent follows PyTorch's CUDA graphs between windows.
#pragma once

#include <string_view>

namespace gpuprof::frameworks {

// The beginnings of libraries' file names.
inline constexpr const char* kTorchCudaLibrary = "libtorch_cuda.so";
inline constexpr std::string_view kCudaRuntimeLibrary = "libcudart";

// What the first imports from the second.
inline constexpr const char* kBeginCapture = "cudaStreamBeginCapture";
inline constexpr const char* kEndCapture = "cudaStreamEndCapture";
inline constexpr const char* kInstantiateGraph = "cudaGraphInstantiate";
inline constexpr const char* kInstantiateGraphWithFlags =
    "cudaGraphInstantiateWithFlags";
inline constexpr const char* kDestroyGraph = "cudaGraphDestroy";
inline constexpr const char* kDestroyExecutableGraph = "cudaGraphExecDestroy";

}  // namespace gpuprof::frameworks
