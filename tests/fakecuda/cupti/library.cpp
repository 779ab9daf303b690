// Attaching, finalizing, and the rules about both.
#include "tests/fakecuda/cupti/library.h"

#include <cstring>
#include <string>

#include "tests/fakecuda/cupti/clock.h"

namespace fakecuda {
namespace {

std::atomic<bool> refused = false;

void finalize() {
  wait_for_work();
  callbacks::reset();
  activity::reset();
}

class Cupti final : public Tracer {
  void on_initialised() override { activity::record_devices(); }
  void on_work(const Work& work) override { activity::record_work(work); }
  void on_memory(const MemoryChange& change) override {
    activity::record_memory(change);
  }

  void on_enter(ApiCall& call) override {
#if CUPTI_API_VERSION < 130000
    // The runtime is that of CUDA 13, whose call for `<<<...>>>` this release
    // does not know.
    constexpr uint32_t kGeneratedLaunch = 505;
    if (call.domain == Domain::kRuntime && call.id == kGeneratedLaunch) {
      call.id = CUPTI_RUNTIME_TRACE_CBID_cudaLaunchKernel_v7000;
    }
#endif
    callbacks::enter(call);
    activity::enter(call);
  }

  void on_exit(ApiCall& call) override {
    activity::exit(call);
    callbacks::exit(call);
  }

  void on_node(NodeEvent event, const GraphNode& node,
               const GraphNode* original) override {
    callbacks::announce_node(event, node, original);
  }

  void on_fatal_error() override {
    callbacks::announce_fatal_error();
    finalize();
  }
};

}  // namespace

uint32_t version() {
  static const uint32_t number =
      setting("FAKECUDA_CUPTI_VERSION", CUPTI_API_VERSION);
  return number;
}

const Faults& faults() {
  static const Faults chosen = {
      has_fault("late"),          has_fault("unordered"),
      has_fault("incomplete"),    has_fault("unknown"),
      has_fault("drift"),         has_fault("dropped"),
      has_fault("tsc"),           has_fault("enable_waits"),
      has_fault("disable_waits"), has_fault("graph_ids")};
  return chosen;
}

void note_call(const char* function, int64_t argument) {
  static const bool logged = setting("FAKECUDA_LOG") != 0;
  if (logged) {
    std::fprintf(stderr, "fakecuda: %s(%s)\n", function,
                 argument < 0 ? "" : std::to_string(argument).c_str());
  }
  if (refused && std::strcmp(function, "cuptiSubscribe") != 0) {
    rule_broken("another tool owns CUPTI, and yet there was a call to ",
                function);
  }
}

CUptiResult attach_for(const char* function, int64_t argument) {
  note_call(function, argument);
  static const bool no_driver = setting("FAKECUDA_NO_DRIVER") != 0;
  if (no_driver || forked()) return CUPTI_ERROR_NOT_INITIALIZED;
  attach(immortal<Cupti>());
  return CUPTI_SUCCESS;
}

bool refuse_subscriber() {
  refused = setting("FAKECUDA_FOREIGN_SUBSCRIBER") != 0;
  return refused;
}

void wait_for_work() {
  if (current_callback() != Callback::kNone && !idle()) {
    ++counters().imposed_waits;
  }
  wait_for_all_devices();
}

void check_may_flush() {
  if (forked()) rule_broken("a flush in a forked child");
  if (current_callback() == Callback::kBuffer) {
    rule_broken("a flush inside a buffer callback");
  }
}

}  // namespace fakecuda

using namespace fakecuda;

CUptiResult cuptiGetVersion(uint32_t* version) {
  note_call(__func__);
  *version = fakecuda::version();
  return CUPTI_SUCCESS;
}

CUptiResult cuptiGetTimestamp(uint64_t* timestamp) {
  note_call(__func__);
  *timestamp = cupti_nanoseconds(now());
  return CUPTI_SUCCESS;
}

CUptiResult cuptiGetGraphNodeId(CUgraphNode node, uint64_t* nodeId) {
  if (const CUptiResult error = attach_for(__func__)) return error;
  if (node == nullptr) return CUPTI_ERROR_INVALID_PARAMETER;
  *nodeId = reinterpret_cast<const GraphNode*>(node)->id;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiGetResultString(CUptiResult result, const char** str) {
  switch (result) {
#define NAME(code) \
  case code:       \
    *str = #code;  \
    return CUPTI_SUCCESS
    NAME(CUPTI_SUCCESS);
    NAME(CUPTI_ERROR_INVALID_PARAMETER);
    NAME(CUPTI_ERROR_INVALID_OPERATION);
    NAME(CUPTI_ERROR_MAX_LIMIT_REACHED);
    NAME(CUPTI_ERROR_NOT_INITIALIZED);
    NAME(CUPTI_ERROR_QUEUE_EMPTY);
    NAME(CUPTI_ERROR_INVALID_KIND);
    NAME(CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED);
    NAME(CUPTI_ERROR_UNKNOWN);
#undef NAME
    default:
      *str = "<unknown>";
      return CUPTI_ERROR_INVALID_PARAMETER;
  }
}

CUptiResult cuptiFinalize() {
  check_may_flush();
  if (const CUptiResult error = attach_for(__func__)) return error;
  if (capturing()) rule_broken("cuptiFinalize during stream capture");
  if (version() < kVersion12_6 && graphs_used()) {
    rule_broken("cuptiFinalize before 12.6 in a program that uses graphs");
  }
  if (current_callback() != Callback::kExit &&
      (!synchronized() || counters().buffers_held > 0)) {
    rule_broken(
        "cuptiFinalize outside an exit callback, without synchronizing and "
        "flushing");
  }
  finalize();
  ++counters().finalizes;
  return CUPTI_SUCCESS;
}
