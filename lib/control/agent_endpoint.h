// How the daemon finds an agent. Every release of either must understand every
// other, so AgentEndpoint only ever grows at its end.
#pragma once

#include <array>
#include <cstdint>

namespace gpuprof::control {

inline constexpr const char* kAgentFileName = "libgpuprof_agent.so";
inline constexpr const char* kAgentFileStem = "gpuprof_agent";
inline constexpr const char* kAgentThreadName = "gpuprof-agent";

// The agent exports an AgentEndpoint, and a function that starts its thread.
// Released agents and daemons fix these names.
inline constexpr const char* kAgentEndpointSymbol = "gpuprof_agent_door";
inline constexpr const char* kAgentStartSymbol = "gpuprof_agent_start";

// Until this time, in nanoseconds on the monotonic clock, a capture is looking
// for agents. One that starts by then waits for it, so as to miss no launch.
inline constexpr const char* kCaptureUntilVariable = "GPUPROF_CAPTURE_UNTIL";

// Set if that capture wants allocations. The agent then starts with Python, and
// PyTorch's first allocation waits too.
inline constexpr const char* kCaptureMemoryVariable = "GPUPROF_CAPTURE_MEMORY";

// The agent takes up to eight descriptors, and CUPTI and the loader some more.
// A job must have this many free, so that none of its own files fails to open.
inline constexpr int kFreeDescriptorsNeeded = 32;

// The agent's thread writes it, and the daemon reads it from outside.
struct AgentEndpoint {
  // Until the loader has finished, these bytes may be any part of the file, and
  // no function of the agent may be called.
  static constexpr std::uint64_t kLoaded = 0x746E'6567'6170'6701;
  std::uint64_t loaded = 0;
  // A descriptor of the process, through which its listening socket can be
  // reached as /proc/PID/fd/N. Zero while there is none, and kStarting while
  // its thread is making one.
  static constexpr std::int32_t kStarting = -1;
  std::int32_t socket = 0;
  std::int32_t error = 0;  // Why it could not listen, as an errno.
  std::int32_t busy = 0;   // It serves one capture at a time.
  // Random. A caller sends it to prove that it may read the process's memory.
  std::array<char, 16> token = {};
  // Version 0.1.0 has padding here. It ends a window by waiting for the device
  // inside one of the job's launches, which can deadlock NCCL.
  static constexpr std::uint32_t kNeverWaitsInLaunch = 0x7665'7202;
  std::uint32_t revision = 0;
};

}  // namespace gpuprof::control
