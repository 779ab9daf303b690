// pprof's profile.proto. Protobuf lets repeated fields interleave, so each
// string, function and location is written when it is first needed.
#include <algorithm>
#include <array>
#include <map>
#include <protozero/pbf_builder.hpp>
#include <unordered_map>

#include "lib/base/text.h"
#include "lib/report/export/interchange/columns.h"
#include "lib/report/export/writers.h"

namespace gpuprof::report {
namespace {

using analysis::Metric;
using profile::Frame;
using protozero::pbf_builder;
using Tag = protozero::pbf_tag_type;

enum class ProfileField : Tag {
  kSampleType = 1,
  kSample = 2,
  kMapping = 3,
  kLocation = 4,
  kFunction = 5,
  kString = 6,
  kTime = 9,
  kDuration = 10,
  kPeriodType = 11,
  kPeriod = 12,
  kComment = 13,
  kDefaultSampleType = 14,
};
enum class ValueTypeField : Tag { kType = 1, kUnit };
enum class SampleField : Tag { kLocations = 1, kValues, kLabel };
enum class LabelField : Tag { kKey = 1, kText, kNumber, kUnit };
enum class MappingField : Tag {
  kId = 1,
  kFile = 5,
  kHasFunctions = 7,
  kHasFiles,
  kHasLines,
  kHasInlineFrames,
};
enum class LocationField : Tag { kId = 1, kMapping, kAddress, kLine };
enum class LineField : Tag { kFunction = 1, kLine };
enum class FunctionField : Tag { kId = 1, kName, kFile = 4, kStartLine };

class PprofWriter {
 public:
  PprofWriter(const analysis::View& view, const ExportOptions& options,
              Output& output)
      : view_(view), options_(options), output_(output) {}

  void write();

 private:
  struct Key {
    const profile::Thread* thread;
    const profile::State* state;
    profile::StackId stack;

    auto operator<=>(const Key&) const = default;
  };

  // `fill` may itself write fields, which then come first.
  template <typename Field, typename Fill>
  void write_message(ProfileField field, Fill fill) {
    std::string bytes;
    pbf_builder<Field> message(bytes);
    fill(message);
    write_bytes(field, bytes);
  }
  void write_bytes(ProfileField field, const std::string& bytes);
  void write_number(ProfileField field, std::int64_t value);
  void write_value_type(ProfileField field, Metric metric);
  void write_header();
  void write_sample(const Key& key, const std::vector<std::int64_t>& values);
  std::int64_t string_id(std::string_view text);
  std::uint64_t mapping_id(const std::string& file);
  std::uint64_t function_id(const Frame& frame);
  std::uint64_t location_id(profile::FrameId frame_id);

  const analysis::View& view_;
  const ExportOptions& options_;
  Output& output_;
  std::string program_;
  std::map<std::string, std::int64_t, std::less<>> strings_;
  std::map<std::string, std::uint64_t> mappings_;
  std::map<std::array<std::int64_t, 3>, std::uint64_t> functions_;
  std::unordered_map<profile::FrameId, std::uint64_t> locations_;
};

void PprofWriter::write() {
  write_header();
  std::map<Key, std::vector<std::int64_t>> samples;
  std::size_t columns = 0;
  for_each_column(view_, [&](const analysis::View& weighed) {
    write_value_type(ProfileField::kSampleType, weighed.options().metric);
    ++columns;
    for (const analysis::Sample& sample : weighed.samples()) {
      auto& values = samples[{sample.thread, sample.state, sample.stack}];
      values.resize(columns);
      values.back() = static_cast<std::int64_t>(values.back() + sample.value);
    }
  });
  for (auto& [key, values] : samples) {
    values.resize(columns);
    write_sample(key, values);
  }
}

void PprofWriter::write_header() {
  const profile::Profile& profile = view_.profile();
  string_id("");
  program_ = "python";
  if (!view_.samples().empty()) {
    const auto& command = view_.process_of(*view_.samples()[0].thread).command;
    if (!command.empty()) program_ = command.front();
  }
  // pprof takes the first mapping for the program.
  mapping_id(program_);

  const profile::TimeRange range = view_.options().range;
  write_number(ProfileField::kTime,
               static_cast<Nanos>(static_cast<std::uint64_t>(range.from) +
                                  profile.start_realtime));
  write_number(ProfileField::kDuration,
               std::min(range.to, profile.duration) - range.from);
  write_value_type(ProfileField::kPeriodType, Metric::kWall);
  if (profile.rate_hz * 1e6 > 1) {
    write_number(ProfileField::kPeriod,
                 static_cast<Nanos>(kSecond / profile.rate_hz));
  }
  write_number(ProfileField::kDefaultSampleType,
               string_id(name_of(view_.options().metric)));
  for (const profile::Notice& notice : profile.notices) {
    write_number(ProfileField::kComment, string_id("warning: " + notice.text));
  }
}

void PprofWriter::write_sample(const Key& key,
                               const std::vector<std::int64_t>& values) {
  std::vector<std::uint64_t> locations;
  const profile::StackTree& tree = view_.stacks();
  for (auto at = key.stack; at != profile::kEmptyStack; at = tree.caller(at)) {
    locations.push_back(location_id(tree.top_id(at)));
  }
  write_message<SampleField>(ProfileField::kSample, [&](auto& sample) {
    sample.add_packed_uint64(SampleField::kLocations, locations.begin(),
                             locations.end());
    sample.add_packed_int64(SampleField::kValues, values.begin(), values.end());
    const auto add_text = [&](std::string_view name, std::string_view text) {
      if (text.empty()) return;
      pbf_builder<LabelField> label(sample, SampleField::kLabel);
      label.add_int64(LabelField::kKey, string_id(name));
      label.add_int64(LabelField::kText, string_id(text));
    };
    const auto add_number = [&](std::string_view name, int number) {
      pbf_builder<LabelField> label(sample, SampleField::kLabel);
      label.add_int64(LabelField::kKey, string_id(name));
      label.add_int64(LabelField::kNumber, number);
      // Without a unit, pprof drops a zero, such as the first rank.
      label.add_int64(LabelField::kUnit, string_id("unit"));
    };
    const profile::Process& process = view_.process_of(*key.thread);
    add_text("host", process.host);
    add_text("role", process.role);
    add_text("thread", key.thread->name);
    add_number("pid", process.pid);
    add_number("tid", key.thread->tid);
    if (process.rank) add_number("rank", *process.rank);
    if (key.state == nullptr) return;
    add_text("state", analysis::name_of(key.state->activity));
    add_text("syscall", key.state->syscall);
  });
}

void PprofWriter::write_bytes(ProfileField field, const std::string& bytes) {
  std::string encoded;
  pbf_builder<ProfileField>(encoded).add_bytes(field, bytes);
  output_.write(encoded);
}

void PprofWriter::write_number(ProfileField field, std::int64_t value) {
  std::string encoded;
  pbf_builder<ProfileField>(encoded).add_int64(field, value);
  output_.write(encoded);
}

void PprofWriter::write_value_type(ProfileField field, Metric metric) {
  write_message<ValueTypeField>(field, [&](auto& type) {
    type.add_int64(ValueTypeField::kType, string_id(name_of(metric)));
    type.add_int64(ValueTypeField::kUnit, string_id(unit_in_columns(metric)));
  });
}

std::int64_t PprofWriter::string_id(std::string_view text) {
  if (const auto known = strings_.find(text); known != strings_.end()) {
    return known->second;
  }
  // pprof prints its strings to a terminal as they are.
  write_bytes(ProfileField::kString, printable(text));
  return strings_.emplace(text, strings_.size()).first->second;
}

std::uint64_t PprofWriter::mapping_id(const std::string& file) {
  const std::uint64_t next = mappings_.size() + 1;
  const std::uint64_t id = mappings_.try_emplace(file, next).first->second;
  if (id != next) return id;
  write_message<MappingField>(ProfileField::kMapping, [&](auto& mapping) {
    mapping.add_uint64(MappingField::kId, id);
    mapping.add_int64(MappingField::kFile, string_id(file));
    // These keep pprof from looking for symbols in the reader's own files.
    for (const MappingField has :
         {MappingField::kHasFunctions, MappingField::kHasFiles,
          MappingField::kHasLines, MappingField::kHasInlineFrames}) {
      mapping.add_bool(has, true);
    }
  });
  return id;
}

std::uint64_t PprofWriter::function_id(const Frame& frame) {
  const std::array<std::int64_t, 3> key = {string_id(function_name_of(frame)),
                                           string_id(frame.file),
                                           frame.function_line};
  const std::uint64_t next = functions_.size() + 1;
  const std::uint64_t id = functions_.try_emplace(key, next).first->second;
  if (id != next) return id;
  // With a system name, pprof would take "<module>" for C++ and erase it.
  write_message<FunctionField>(ProfileField::kFunction, [&](auto& function) {
    function.add_uint64(FunctionField::kId, id);
    function.add_int64(FunctionField::kName, key[0]);
    function.add_int64(FunctionField::kFile, key[1]);
    function.add_int64(FunctionField::kStartLine, key[2]);
  });
  return id;
}

std::uint64_t PprofWriter::location_id(profile::FrameId frame_id) {
  const std::uint64_t next = locations_.size() + 1;
  const std::uint64_t id = locations_.try_emplace(frame_id, next).first->second;
  if (id != next) return id;
  const Frame& frame = view_.stacks().frame(frame_id);
  write_message<LocationField>(ProfileField::kLocation, [&](auto& location) {
    location.add_uint64(LocationField::kId, id);
    location.add_uint64(
        LocationField::kMapping,
        mapping_id(frame.library.empty() ? program_ : frame.library));
    pbf_builder<LineField> line(location, LocationField::kLine);
    line.add_uint64(LineField::kFunction, function_id(frame));
    line.add_int64(LineField::kLine, options_.lines ? frame.line : 0);
  });
  return id;
}

}  // namespace

void write_pprof(const analysis::View& view, const ExportOptions& options,
                 Output& output) {
  PprofWriter(view, options, output).write();
}

}  // namespace gpuprof::report
