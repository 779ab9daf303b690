#include "agent/cupti/subscription.h"

#include <utility>

#include "agent/cupti/calls.h"
#include "agent/cupti/kineto_handover.h"
#include "agent/cupti/records.h"
#include "agent/stacks/native_stack.h"

namespace gpuprof::agent::cupti {
namespace {

// Memsets too when nobody asks: graph nodes of a disabled kind leak until 13.3.
constexpr std::array kWorkKinds = {kKernel, kCopy, kPeerCopy, kMemset};

Notice subscription_refusal(Result result) {
  if (result == kOtherSubscriber) return {NoticeCode::kCuptiInUse};
  return {.code = NoticeCode::kCuptiCannotAttach, .number = result};
}

}  // namespace

std::optional<Notice> Subscription::begin(bool memory, void (*hand_over)()) {
  Notice why_not;
  if (!library_) library_ = load_library(why_not);
  if (!library_) return why_not;
  // Subscribe first: without a driver, asking CUPTI for its version has
  // crashed.
  const Library& cupti = *library_;
  if (const Result result = cupti.subscribe(&subscriber_, on_callback, nullptr);
      result != kSuccess) {
    return subscription_refusal(result);
  }
  if (cupti.get_version(&version_) != kSuccess || version_ < kOldestVersion ||
      version_ >= kFirstUnknown) {
    cupti.unsubscribe(subscriber_);
    return Notice{.code = NoticeCode::kCuptiVersionUnknown, .number = version_};
  }
  if (const auto first_use = std::exchange(on_first_use, nullptr)) first_use();
  hide_from_native_stacks(reinterpret_cast<const void*>(cupti.subscribe));
  intercept_kineto(cupti.handle, hand_over);

  // Callbacks before activities, so that all work has its launch.
  memory_ = memory;
  has_call_records_ = false;
  record_calls(true);
  enable_callbacks(cupti, subscriber_, true);
  Result result = register_buffers(cupti, version_);
  if (result == kSuccess) result = cupti.enable(kKernel);
  if (result != kSuccess) {
    unsubscribe();
    return Notice{.code = NoticeCode::kCuptiCannotTrace, .number = result};
  }
  for (const Kind kind : std::span(kWorkKinds).subspan(1)) cupti.enable(kind);
  if (memory) cupti.enable(kMemory);
  cupti.enable_and_dump(kDevice);
  return std::nullopt;
}

void Subscription::enable_call_records() {
  has_call_records_ = true;
  library().enable(kRuntimeCall);
  library().enable(kDriverCall);
}

void Subscription::disable_activities() const {
  for (const Kind kind : kWorkKinds) library().disable(kind);
  library().disable(kDevice);
  if (memory_) library().disable(kMemory);
  if (has_call_records_) {
    library().disable(kRuntimeCall);
    library().disable(kDriverCall);
  }
}

std::optional<DetachObstacle> Subscription::why_not_finalize() const {
  if (version_ < kSafeToFinalize) return DetachObstacle::kOldCuda;
  if (!synchronizes_alone() || active_devices() > 1) {
    return DetachObstacle::kMayDeadlock;
  }
  return std::nullopt;
}

void Subscription::finalize() const {
  library().unsubscribe(subscriber_);
  library().finalize();
}

void Subscription::unsubscribe() const {
  record_calls(false);
  enable_callbacks(library(), subscriber_, false);
  library().unsubscribe(subscriber_);
}

}  // namespace gpuprof::agent::cupti
