#pragma once

#include <functional>
#include <string_view>

#include "daemon/store/rings/rings.h"
#include "proto/control.pb.h"

namespace gpuprof::store {

// Gives `output` the bytes of a capture: what the rings that `user` may see
// have of the request, with a producer for each ring. Throws Error if they have
// nothing.
void recall(Rings& rings, uid_t user, const v1::RecallRequest& request,
            const std::function<void(std::string_view)>& output);

}  // namespace gpuprof::store
