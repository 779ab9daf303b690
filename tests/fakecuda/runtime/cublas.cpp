// The part of cuBLAS and cuBLASLt that matrix products need. Each function
// declares only its leading parameters, up to the last that it reads; the
// calling convention lets it ignore the rest.
#include <cstring>

#include "tests/fakecuda/common.h"
#include "tests/fakecuda/driver/streams.h"
#include "tests/fakecuda/runtime/calls.h"

using namespace fakecuda;

namespace {

constexpr int kSuccess = 0;
constexpr int kExecutionFailed = 13;
constexpr size_t kHeuristicResultBytes = 96;

struct Handle {
  cudaStream_t stream = nullptr;
  int math_mode = 0;
  int pointer_mode = 0;
};

int launch(const Handle* handle, const char* name) {
  CUfunc_st kernel{{name, default_kernel_ns()}};
  const cudaError_t error =
      launch_kernel(RUNTIME_ID(cudaLaunchKernel_v7000), &kernel, {4, 4, 1},
                    {256, 1, 1}, 0, handle->stream);
  return error == cudaSuccess ? kSuccess : kExecutionFailed;
}

template <typename T>
int set(T& output, T value) {
  output = value;
  return kSuccess;
}

int describe(void** descriptor) {
  static char anything;
  return set<void*>(*descriptor, &anything);
}

}  // namespace

extern "C" {

int cublasCreate_v2(Handle** handle) { return set(*handle, new Handle); }
int cublasDestroy_v2(Handle* handle) {
  delete handle;
  return kSuccess;
}

int cublasSetStream_v2(Handle* handle, cudaStream_t stream) {
  return set(handle->stream, stream);
}
int cublasSetMathMode(Handle* handle, int mode) {
  return set(handle->math_mode, mode);
}
int cublasGetMathMode(Handle* handle, int* mode) {
  return set(*mode, handle->math_mode);
}
int cublasSetPointerMode_v2(Handle* handle, int mode) {
  return set(handle->pointer_mode, mode);
}
int cublasGetPointerMode_v2(Handle* handle, int* mode) {
  return set(*mode, handle->pointer_mode);
}
int cublasSetWorkspace_v2() { return kSuccess; }
int cublasSetSmCountTarget() { return kSuccess; }

int cublasSgemm_v2(Handle* handle) {
  return launch(handle, "ampere_sgemm_128x64_nn");
}
int cublasDgemm_v2(Handle* handle) {
  return launch(handle, "ampere_dgemm_64x64_nn");
}
int cublasSgemmEx(Handle* handle) {
  return launch(handle, "ampere_sgemm_128x64_nn");
}
int cublasGemmEx(Handle* handle) {
  return launch(handle, "ampere_s16816gemm_128x128_nn");
}
int cublasSgemmStridedBatched(Handle* handle) {
  return launch(handle, "ampere_sgemm_128x128_nn");
}
int cublasDgemmStridedBatched(Handle* handle) {
  return launch(handle, "ampere_dgemm_64x64_nn");
}
int cublasGemmStridedBatchedEx(Handle* handle) {
  return launch(handle, "ampere_s16816gemm_64x64_nn");
}
int cublasSgemv_v2(Handle* handle) { return launch(handle, "gemv2T_kernel"); }
int cublasDgemv_v2(Handle* handle) { return launch(handle, "gemv2T_kernel"); }
int cublasSdot_v2(Handle* handle) { return launch(handle, "dot_kernel"); }
int cublasDdot_v2(Handle* handle) { return launch(handle, "dot_kernel"); }
int cublasDotEx(Handle* handle) { return launch(handle, "dot_kernel"); }

int cublasLtMatmulDescCreate(void** descriptor) { return describe(descriptor); }
int cublasLtMatmulPreferenceCreate(void** descriptor) {
  return describe(descriptor);
}
int cublasLtMatrixLayoutCreate(void** descriptor) {
  return describe(descriptor);
}
int cublasLtMatmulDescSetAttribute() { return kSuccess; }
int cublasLtMatmulPreferenceSetAttribute() { return kSuccess; }
int cublasLtMatrixLayoutSetAttribute() { return kSuccess; }
int cublasLtMatmulDescDestroy() { return kSuccess; }
int cublasLtMatmulPreferenceDestroy() { return kSuccess; }
int cublasLtMatrixLayoutDestroy() { return kSuccess; }

int cublasLtMatmulAlgoGetHeuristic(void*, void*, void*, void*, void*, void*,
                                   void*, int, void* results, int* count) {
  std::memset(results, 0, kHeuristicResultBytes);
  return set(*count, 1);
}

// This one goes straight to the driver, so that a training step has launches of
// both sorts.
int cublasLtMatmul(void*, void*, void*, void*, void*, void*, void*, void*,
                   void*, void*, void*, void*, void*, void*, size_t,
                   cudaStream_t stream) {
  CUfunc_st kernel{{"ampere_sgemm_32x128_tn", default_kernel_ns()}};
  const CUresult error =
      cuLaunchKernel(&kernel, 4, 4, 1, 256, 1, 1, 0, stream, nullptr, nullptr);
  return error == CUDA_SUCCESS ? kSuccess : kExecutionFailed;
}

}  // extern "C"
