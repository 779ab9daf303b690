// The driver's calls that launch and wait.
#include <bit>

#include "tests/fakecuda/common.h"
#include "tests/fakecuda/driver/calls.h"
#include "tests/fakecuda/driver/streams.h"

using namespace fakecuda;

namespace {

CUresult launch(uint32_t id, const Kernel& kernel, std::array<unsigned, 3> grid,
                std::array<unsigned, 3> block, unsigned shared_bytes,
                CUstream stream) {
  static const uint64_t slowdown = setting("FAKECUDA_SLOWDOWN", 1);
  const Work work{.duration = slowdown * kernel.duration,
                  .name = kernel.name,
                  .grid = grid,
                  .block = block,
                  .shared_bytes = shared_bytes,
                  .gate = kernel.gate};
  return driver_call(
      id, [&] { submit(work, stream); }, kernel.name);
}

}  // namespace

CUresult cuLaunchKernel(CUfunction f, unsigned gridDimX, unsigned gridDimY,
                        unsigned gridDimZ, unsigned blockDimX,
                        unsigned blockDimY, unsigned blockDimZ,
                        unsigned sharedMemBytes, CUstream hStream, void**,
                        void**) {
  return launch(DRIVER_ID(cuLaunchKernel), *f, {gridDimX, gridDimY, gridDimZ},
                {blockDimX, blockDimY, blockDimZ}, sharedMemBytes, hStream);
}

CUresult cuLaunchKernelEx(const CUlaunchConfig* config, CUfunction f, void**,
                          void**) {
  return launch(DRIVER_ID(cuLaunchKernelEx), *f,
                {config->gridDimX, config->gridDimY, config->gridDimZ},
                {config->blockDimX, config->blockDimY, config->blockDimZ},
                config->sharedMemBytes, config->hStream);
}

CUresult cuStreamCreate(CUstream* phStream, unsigned) {
  return driver_call(DRIVER_ID(cuStreamCreate),
                     [&] { *phStream = create_stream(); });
}

CUresult cuStreamSynchronize(CUstream hStream) {
  return driver_call(DRIVER_ID(cuStreamSynchronize),
                     [&] { return synchronize(hStream); });
}

CUresult cuCtxSynchronize() {
  return driver_call(DRIVER_ID(cuCtxSynchronize),
                     [] { return synchronize(current_device()); });
}

CUresult cuEventSynchronize(CUevent hEvent) {
  return driver_call(DRIVER_ID(cuEventSynchronize),
                     [&] { synchronize(hEvent); });
}

CUresult cuStreamWaitValue32(CUstream stream, CUdeviceptr addr,
                             cuuint32_t value, unsigned) {
  const auto* word = std::bit_cast<const volatile uint32_t*>(addr);
  return driver_call(DRIVER_ID(cuStreamWaitValue32_v2), [&] {
    make_wait(stream,
              [=](uint64_t) { return *word >= value ? now() : kNever; });
  });
}
