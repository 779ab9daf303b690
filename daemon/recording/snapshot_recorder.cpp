#include "daemon/recording/snapshot_recorder.h"

#include <simdjson.h>

#include "lib/base/error.h"
#include "lib/base/text.h"

namespace gpuprof::recording {
namespace {

// Its conversions throw where the type is another.
using Json = simdjson::dom::element;

constexpr std::size_t kMaxNesting = 8;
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

capture::StackId intern(simdjson::dom::array innermost_first,
                        capture::ChunkBuilder& builder) {
  std::vector<capture::FrameId> frames;
  for (const Json frame : innermost_first) {
    const std::string_view file = frame.at(1);
    const bool is_python = !is_native_file(file);
    v1::Frame record;
    record.set_kind(is_python ? v1::Frame::PYTHON : v1::Frame::NATIVE);
    record.set_name(builder.string(frame.at(0).get_string()));
    record.set_qualified_name(is_python ? record.name() : 0);
    record.set_file(builder.string(file));
    record.set_line(std::max<std::int64_t>(frame.at(2).get_int64(), 0));
    frames.push_back(builder.frame(record));
  }
  capture::StackId stack = capture::kEmptyStack;
  for (auto frame = frames.rbegin(); frame != frames.rend(); ++frame) {
    stack = builder.stack(stack, *frame);
  }
  return stack;
}

void add_block(Json fields, const std::vector<capture::StackId>& stacks,
               v1::Snapshot::Segment& segment) {
  v1::Snapshot::Block& block = *segment.add_blocks();
  block.set_size(fields.at(0).get_uint64());
  block.set_requested_size(fields.at(1).get_uint64());
  const std::string_view state = fields.at(2);
  block.set_state(state == "active_allocated" ? v1::Snapshot::Block::ALLOCATED
                  : state == "inactive"       ? v1::Snapshot::Block::FREE
                                        : v1::Snapshot::Block::PENDING_FREE);
  block.set_stack(stacks.at(fields.at(3).get_uint64()));
}

v1::Snapshot to_snapshot(Json json, capture::ChunkBuilder& builder) {
  std::vector<capture::StackId> stacks;
  for (const Json frames : json["stacks"].get_array()) {
    stacks.push_back(intern(frames, builder));
  }
  v1::Snapshot snapshot;
  for (const Json theirs : json["segments"].get_array()) {
    v1::Snapshot::Segment& segment = *snapshot.add_segments();
    segment.set_device(theirs["device"].get_uint64());
    segment.set_address(theirs["address"].get_uint64());
    segment.set_stream(theirs["stream"].get_uint64());
    segment.set_small(theirs["segment_type"].get_string().value() == "small");
    // Older releases of PyTorch lack these two.
    const auto expandable = theirs["is_expandable"];
    segment.set_expandable(expandable.is_bool() &&
                           expandable.get_bool().value());
    const auto pool = theirs["segment_pool_id"];
    for (const std::size_t part : {0, 1}) {
      segment.add_pool_id(pool.is_array() ? pool.at(part).get_uint64().value()
                                          : 0);
    }
    for (const Json fields : theirs["blocks"].get_array()) {
      add_block(fields, stacks, segment);
    }
  }
  return snapshot;
}

}  // namespace

void record_snapshot(std::string_view json, std::uint32_t process,
                     capture::ChunkBuilder& builder) {
  std::string cause = "its agent sent nonsense";
  try {
    simdjson::dom::parser parser;
    if (parser.allocate(json.size(), kMaxNesting) != simdjson::SUCCESS) {
      throw std::bad_alloc();
    }
    const Json parsed = parser.parse(json.data(), json.size());
    const auto error = parsed["error"];
    if (!error.is_string()) {
      v1::Snapshot snapshot = to_snapshot(parsed, builder);
      snapshot.set_process(process);
      *builder.chunk().add_snapshots() = std::move(snapshot);
      return;
    }
    cause = valid_utf8(error.get_string().value().substr(0, kLongestError));
  } catch (const std::exception&) {
    // The cause stands.
  }
  throw Error(ErrorCode::kFailed, cause);
}

}  // namespace gpuprof::recording
