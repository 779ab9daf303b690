// What the parts of the CUPTI stand-in share.
#pragma once

#include <cupti.h>

#include <utility>

#include "tests/fakecuda/common.h"
#include "tests/fakecuda/driver/tracing.h"

namespace fakecuda {

// What cuptiGetVersion gives. The updates of 12.6 give the same number as 12.6
// itself.
uint32_t version();
inline constexpr uint32_t kVersion12_6 = 24;
inline constexpr uint32_t kVersion13_0 = 130000;

struct Faults {
  bool late, unordered, incomplete, unknown, drift, dropped, tsc, enable_waits,
      disable_waits, graph_ids;
};
const Faults& faults();

// Every function starts with one of these two: the first if it works without a
// driver.
void note_call(const char* function, int64_t argument = -1);
[[nodiscard]] CUptiResult attach_for(const char* function,
                                     int64_t argument = -1);

// Refuses a subscriber if another tool is said to own CUPTI, and forbids any
// further call.
bool refuse_subscriber();
void check_may_flush();

// Counts it if that makes one of the program's own calls wait.
void wait_for_work();

// More than any release has in one domain.
inline constexpr uint32_t kMaxCallbackIds = 2048;

// Null for an id that this release does not have.
const char* callback_name(CUpti_CallbackDomain domain, uint32_t id);
const char* function_name(CUpti_CallbackDomain domain, uint32_t id);

class [[nodiscard]] InCallback {
 public:
  explicit InCallback(Callback kind)
      : before_(std::exchange(current_callback(), kind)) {}
  InCallback(const InCallback&) = delete;
  InCallback& operator=(const InCallback&) = delete;
  ~InCallback() { current_callback() = before_; }

 private:
  Callback before_;
};

namespace callbacks {
void enter(ApiCall& call);
void exit(ApiCall& call);
void announce_node(NodeEvent event, const GraphNode& node,
                   const GraphNode* original);
void announce_fatal_error();
void reset();
}  // namespace callbacks

namespace activity {
void enter(ApiCall& call);
void exit(const ApiCall& call);
void record_work(const Work& work);
void record_memory(const MemoryChange& change);
void record_devices();
// Disables every kind, hands back every buffer and forgets the client.
void reset();
}  // namespace activity

}  // namespace fakecuda
