#include "daemon/sampler/snapshot_recorder.h"

#include <nlohmann/json.hpp>

#include "lib/base/error.h"
#include "lib/base/text.h"

namespace gpuprof::sampler {
namespace {

using Json = nlohmann::json;

constexpr int kMaxNesting = 6;
constexpr std::size_t kLongestError = 300;

// PyTorch mixes C++ frames in, and does not say which they are.
bool is_native_file(std::string_view file) {
  constexpr std::array kEndings = {"??", ".c",   ".cc",  ".cpp", ".cu", ".cuh",
                                   ".h", ".hpp", ".inc", ".S",   ".so", ".tcc"};
  return file.empty() || file.find(".so.") != file.npos ||
         std::ranges::any_of(kEndings, [file](const char* ending) {
           return file.ends_with(ending);
         });
}

capture::StackId intern(const Json& frames, capture::ChunkBuilder& builder) {
  capture::StackId stack = capture::kEmptyStack;
  for (auto frame = frames.rbegin(); frame != frames.rend(); ++frame) {
    const auto& file = frame->at(1).get_ref<const std::string&>();
    const bool is_python = !is_native_file(file);
    v1::Frame record;
    record.set_kind(is_python ? v1::Frame::PYTHON : v1::Frame::NATIVE);
    record.set_name(builder.string(frame->at(0).get_ref<const std::string&>()));
    record.set_qualified_name(is_python ? record.name() : 0);
    record.set_file(builder.string(file));
    record.set_line(frame->at(2).get<std::uint32_t>());
    stack = builder.stack(stack, builder.frame(record));
  }
  return stack;
}

v1::Snapshot to_snapshot(const Json& json, capture::ChunkBuilder& builder) {
  std::vector<capture::StackId> stacks;
  for (const Json& frames : json.at("stacks")) {
    stacks.push_back(intern(frames, builder));
  }
  v1::Snapshot snapshot;
  for (const Json& theirs : json.at("segments")) {
    v1::Snapshot::Segment& segment = *snapshot.add_segments();
    segment.set_device(theirs.at("device").get<std::uint32_t>());
    segment.set_address(theirs.at("address").get<std::uint64_t>());
    segment.set_stream(theirs.at("stream").get<std::uint64_t>());
    segment.set_small(theirs.at("segment_type") == "small");
    segment.set_expandable(theirs.value("is_expandable", false));
    for (const std::uint64_t part :
         theirs.value("segment_pool_id", std::array<std::uint64_t, 2>())) {
      segment.add_pool_id(part);
    }
    for (const Json& fields : theirs.at("blocks")) {
      v1::Snapshot::Block& block = *segment.add_blocks();
      block.set_size(fields.at(0).get<std::uint64_t>());
      block.set_requested_size(fields.at(1).get<std::uint64_t>());
      block.set_state(
          fields.at(2) == "active_allocated" ? v1::Snapshot::Block::ALLOCATED
          : fields.at(2) == "inactive"       ? v1::Snapshot::Block::FREE
                                       : v1::Snapshot::Block::PENDING_FREE);
      block.set_stack(stacks.at(fields.at(3).get<std::size_t>()));
    }
  }
  return snapshot;
}

}  // namespace

void record_snapshot(std::string_view json, std::uint32_t process,
                     capture::ChunkBuilder& builder) {
  std::string cause = "its agent sent nonsense";
  try {
    const Json parsed =
        Json::parse(json, [](int depth, Json::parse_event_t, const Json&) {
          if (depth > kMaxNesting) throw std::length_error("nested too deeply");
          return true;
        });
    if (!parsed.contains("error")) {
      v1::Snapshot snapshot = to_snapshot(parsed, builder);
      snapshot.set_process(process);
      *builder.chunk().add_snapshots() = std::move(snapshot);
      return;
    }
    cause =
        valid_utf8(parsed["error"].get<std::string>().substr(0, kLongestError));
  } catch (const std::exception&) {
    // The cause stands.
  }
  throw Error(ErrorCode::kFailed, cause);
}

}  // namespace gpuprof::sampler
