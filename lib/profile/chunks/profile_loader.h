#pragma once

#include <cstdint>
#include <istream>
#include <string>
#include <unordered_map>
#include <vector>

#include "lib/profile/chunks/event_loader.h"
#include "lib/profile/chunks/producer.h"
#include "lib/profile/chunks/sample_loader.h"
#include "lib/profile/chunks/usage_loader.h"
#include "lib/profile/profile.h"
#include "proto/capture.pb.h"

namespace gpuprof::profile {

// Builds a profile from chunks, of any number of captures.
class ProfileLoader {
 public:
  explicit ProfileLoader(const LoadOptions& options = {})
      : samples_(options),
        events_(options),
        usage_(options),
        range_(options.range),
        own_(options.own) {}

  // The chunk must come from one of lib/capture's readers or builders, and in
  // its order: its ids are not checked again.
  void add(const v1::Chunk& chunk);

  // Adds a whole file. Throws Error for what is no capture. Damage becomes a
  // notice.
  void read(std::istream& input, const std::string& name);

  // Incomplete, but other loaders may append to it between two captures.
  Profile& profile() { return profile_; }

  // A complete copy of the profile so far. More chunks may follow.
  Profile current() const;
  Profile finish() &&;

 private:
  Profile profile_;
  SampleLoader samples_;
  EventLoader events_;
  UsageLoader usage_;
  TimeRange range_;
  std::vector<std::string> own_;
  std::unordered_map<std::uint64_t, Producer> producers_;
};

}  // namespace gpuprof::profile
