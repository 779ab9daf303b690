#pragma once

#include <functional>
#include <set>
#include <span>
#include <string_view>

#include "daemon/store/rings/rings.h"
#include "lib/capture/trimming/trim.h"
#include "proto/control.pb.h"

namespace gpuprof::store {

// Gives `output` the bytes of a capture: what the rings that `user` may see
// have of the request, with a producer for each ring. Throws Error if they have
// nothing. Each of `alarms` goes with its own ring.
void recall(Rings& rings, uid_t user, const v1::RecallRequest& request,
            std::span<const v1::Alarm> alarms,
            const std::function<void(std::string_view)>& output);

// Some of this boot's time, of all the processes in some rings.
struct Cut {
  std::set<std::string> rings;
  capture::Window window;
  capture::Window gap = {};  // A part of it that is left out.
  std::span<const v1::Alarm> alarms = {};
  bool with_source = true;
};

// The bytes of a capture, or none if the rings have nothing of that time.
// Throws Error if they would be too many to hold in memory.
std::string cut_capture(Rings& rings, const Cut& cut);

// The ids of those that may reach into the window.
std::vector<std::string> rings_in(Rings& rings, capture::Window window);

}  // namespace gpuprof::store
