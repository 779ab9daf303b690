// OpenTelemetry's profiles, in the messages of opentelemetry-proto 1.10 and
// later. A ProfilesData is also the body of a request to a Collector.
#include <map>
#include <protozero/pbf_builder.hpp>
#include <unordered_map>

#include "lib/base/text.h"
#include "lib/report/export/interchange/columns.h"
#include "lib/report/export/writers.h"

namespace gpuprof::report {
namespace otlp {

using profile::Frame;
using protozero::pbf_builder;
using Tag = protozero::pbf_tag_type;

enum class Data : Tag { kResourceProfiles = 1, kDictionary };
enum class Dictionary : Tag {
  kMapping = 1,
  kLocation,
  kFunction,
  kLink,
  kString,
  kAttribute,
  kStack
};
enum class ResourceProfiles : Tag { kResource = 1, kScopeProfiles };
enum class Resource : Tag { kAttribute = 1 };
enum class ScopeProfiles : Tag { kScope = 1, kProfile };
enum class Scope : Tag { kName = 1, kVersion };
enum class Profile : Tag {
  kSampleType = 1,
  kSample,
  kTime,
  kDuration,
  kPeriodType,
  kPeriod
};
enum class ValueType : Tag { kType = 1, kUnit };
enum class Sample : Tag { kStack = 1, kAttributes, kValues = 4 };
enum class Stack : Tag { kLocations = 1 };
enum class Mapping : Tag { kFile = 4 };
enum class Location : Tag { kMapping = 1, kLine = 3, kAttributes };
enum class Line : Tag { kFunction = 1, kLine };
enum class Function : Tag { kName = 1, kFile = 3, kStartLine };
enum class KeyValue : Tag { kKey = 1, kValue };
enum class AnyValue : Tag { kString = 1, kInt = 3 };

template <typename Field, typename Fill>
std::string encoded(Fill fill) {
  std::string bytes;
  pbf_builder<Field> message(bytes);
  fill(message);
  return bytes;
}

std::string any_value(std::string_view text) {
  return encoded<AnyValue>(
      [&](auto& any) { any.add_string(AnyValue::kString, printable(text)); });
}

std::string any_value(std::int64_t number) {
  return encoded<AnyValue>(
      [&](auto& any) { any.add_int64(AnyValue::kInt, number); });
}

class Writer {
 public:
  Writer(const analysis::View& view, const ExportOptions& options)
      : view_(view), options_(options) {
    // Entry zero of every table is empty, and stands for none.
    for (auto table = static_cast<Tag>(Dictionary::kMapping);
         table <= static_cast<Tag>(Dictionary::kStack); ++table) {
      index_in(static_cast<Dictionary>(table), "");
    }
  }

  void write(Output& output);

 private:
  using Samples = std::map<std::pair<std::int32_t, std::vector<std::int32_t>>,
                           std::int64_t>;

  std::int32_t index_in(Dictionary table, const std::string& entry);
  std::int32_t string(std::string_view text) {
    return index_in(Dictionary::kString, printable(text));
  }
  std::int32_t attribute(std::string_view key, const std::string& value);
  std::int32_t location(profile::FrameId id);
  std::int32_t stack(profile::StackId id);
  std::vector<std::int32_t> attributes_of(const analysis::Sample& sample);
  std::string value_type(analysis::Metric metric);
  std::string profile_of(analysis::Metric metric, const Samples& samples);
  static std::string resource_of(const profile::Process& process);

  const analysis::View& view_;
  const ExportOptions& options_;
  std::map<Dictionary, std::unordered_map<std::string, std::int32_t>> tables_;
  std::string dictionary_;
  std::unordered_map<profile::FrameId, std::int32_t> locations_;
  std::unordered_map<profile::StackId, std::int32_t> stacks_;
};

std::int32_t Writer::index_in(Dictionary table, const std::string& entry) {
  auto& indices = tables_[table];
  const auto [found, added] = indices.try_emplace(entry, indices.size());
  if (added) pbf_builder<Dictionary>(dictionary_).add_bytes(table, entry);
  return found->second;
}

std::int32_t Writer::attribute(std::string_view key, const std::string& value) {
  return index_in(Dictionary::kAttribute, encoded<KeyValue>([&](auto& pair) {
                    pair.add_int32(KeyValue::kKey, string(key));
                    pair.add_message(KeyValue::kValue, value);
                  }));
}

std::int32_t Writer::location(profile::FrameId id) {
  if (const auto known = locations_.find(id); known != locations_.end()) {
    return known->second;
  }
  const Frame& frame = view_.stacks().frame(id);
  const std::int32_t function = index_in(
      Dictionary::kFunction, encoded<Function>([&](auto& entry) {
        entry.add_int32(Function::kName, string(function_name_of(frame)));
        entry.add_int32(Function::kFile, string(frame.file));
        entry.add_int64(Function::kStartLine, frame.function_line);
      }));
  return locations_[id] = index_in(
             Dictionary::kLocation, encoded<Location>([&](auto& entry) {
               if (!frame.library.empty()) {
                 entry.add_int32(Location::kMapping,
                                 index_in(Dictionary::kMapping,
                                          encoded<Mapping>([&](auto& mapping) {
                                            mapping.add_int32(
                                                Mapping::kFile,
                                                string(frame.library));
                                          })));
               }
               entry.add_message(
                   Location::kLine, encoded<Line>([&](auto& line) {
                     line.add_int32(Line::kFunction, function);
                     line.add_int64(Line::kLine,
                                    options_.lines ? frame.line : 0);
                   }));
               const bool is_python = frame.kind == Frame::Kind::kPython;
               if (is_python || !frame.library.empty()) {
                 const std::array type = {
                     attribute("profile.frame.type",
                               any_value(is_python ? "cpython" : "native"))};
                 entry.add_packed_int32(Location::kAttributes, type.begin(),
                                        type.end());
               }
             }));
}

std::int32_t Writer::stack(profile::StackId id) {
  if (const auto known = stacks_.find(id); known != stacks_.end()) {
    return known->second;
  }
  std::vector<std::int32_t> locations;
  const profile::StackTree& tree = view_.stacks();
  for (auto at = id; at != profile::kEmptyStack; at = tree.caller(at)) {
    locations.push_back(location(tree.top_id(at)));
  }
  return stacks_[id] = index_in(
             Dictionary::kStack, encoded<Stack>([&](auto& entry) {
               entry.add_packed_int32(Stack::kLocations, locations.begin(),
                                      locations.end());
             }));
}

std::vector<std::int32_t> Writer::attributes_of(
    const analysis::Sample& sample) {
  std::vector<std::int32_t> attributes = {
      attribute("thread.id", any_value(sample.thread->tid)),
      attribute("thread.name", any_value(sample.thread->name))};
  if (sample.state != nullptr) {
    attributes.push_back(attribute(
        "gpuprof.state", any_value(analysis::name_of(sample.state->activity))));
  }
  return attributes;
}

std::string Writer::value_type(analysis::Metric metric) {
  return encoded<ValueType>([&](auto& type) {
    type.add_int32(ValueType::kType, string(name_of(metric)));
    type.add_int32(ValueType::kUnit, string(unit_in_columns(metric)));
  });
}

std::string Writer::profile_of(analysis::Metric metric,
                               const Samples& samples) {
  const profile::Profile& profile = view_.profile();
  const profile::TimeRange range = view_.options().range;
  return encoded<Profile>([&](auto& message) {
    message.add_message(Profile::kSampleType, value_type(metric));
    for (const auto& entry : samples) {
      message.add_message(
          Profile::kSample, encoded<Sample>([&](auto& sample) {
            const std::vector<std::int32_t>& attributes = entry.first.second;
            sample.add_int32(Sample::kStack, entry.first.first);
            sample.add_packed_int32(Sample::kAttributes, attributes.begin(),
                                    attributes.end());
            sample.add_packed_int64(Sample::kValues, &entry.second,
                                    &entry.second + 1);
          }));
    }
    message.add_fixed64(Profile::kTime, static_cast<std::uint64_t>(range.from) +
                                            profile.start_realtime);
    message.add_uint64(
        Profile::kDuration,
        std::max<Nanos>(0, std::min(range.to, profile.duration) - range.from));
    if (weighs_samples(metric) && profile.rate_hz * 1e6 > 1) {
      message.add_message(Profile::kPeriodType,
                          value_type(analysis::Metric::kWall));
      message.add_int64(Profile::kPeriod,
                        static_cast<Nanos>(kSecond / profile.rate_hz));
    }
  });
}

// No command line: it can hold secrets, and a profile is made to be sent away.
std::string Writer::resource_of(const profile::Process& process) {
  return encoded<Resource>([&](auto& resource) {
    const auto add = [&](const char* key, const std::string& value) {
      pbf_builder<KeyValue> pair(resource, Resource::kAttribute);
      pair.add_string(KeyValue::kKey, key);
      pair.add_message(KeyValue::kValue, value);
    };
    add("process.pid", any_value(process.pid));
    if (!process.host.empty()) add("host.name", any_value(process.host));
    if (!process.job.empty()) add("gpuprof.job", any_value(process.job));
    if (!process.role.empty()) add("gpuprof.role", any_value(process.role));
    if (process.rank) add("gpuprof.rank", any_value(*process.rank));
  });
}

void Writer::write(Output& output) {
  std::map<const profile::Process*, std::string> scopes;
  for_each_column(view_, [&](const analysis::View& weighed) {
    std::map<const profile::Process*, Samples> samples;
    for (const analysis::Sample& sample : weighed.samples()) {
      if (sample.value == 0) continue;
      std::int64_t& sum = samples[&view_.process_of(*sample.thread)]
                                 [{stack(sample.stack), attributes_of(sample)}];
      sum = static_cast<std::int64_t>(sum + sample.value);
    }
    for (const auto& [process, own] : samples) {
      pbf_builder<ScopeProfiles>(scopes[process])
          .add_message(ScopeProfiles::kProfile,
                       profile_of(weighed.options().metric, own));
    }
  });
  const std::string scope = encoded<Scope>([](auto& tool) {
    tool.add_string(Scope::kName, "gpuprof");
    tool.add_string(Scope::kVersion, GPUPROF_VERSION);
  });
  for (auto& entry : scopes) {
    pbf_builder<ScopeProfiles>(entry.second)
        .add_message(ScopeProfiles::kScope, scope);
    output.write(encoded<Data>([&](auto& data) {
      pbf_builder<ResourceProfiles> resource(data, Data::kResourceProfiles);
      resource.add_message(ResourceProfiles::kResource,
                           resource_of(*entry.first));
      resource.add_message(ResourceProfiles::kScopeProfiles, entry.second);
    }));
  }
  output.write(encoded<Data>([this](auto& data) {
    data.add_message(Data::kDictionary, dictionary_);
  }));
}

}  // namespace otlp

void write_otlp(const analysis::View& view, const ExportOptions& options,
                Output& output) {
  otlp::Writer(view, options).write(output);
}

}  // namespace gpuprof::report
