#pragma once

#include <unordered_map>

#include "daemon/sampling/batch.h"
#include "daemon/symbols/generated/perf_map_file.h"
#include "daemon/symbols/symbolizer.h"
#include "lib/capture/chunk_builder.h"

namespace gpuprof::recording {

// A thread's latest sample, as the recording thread knows it.
struct ThreadSample {
  sampling::Condition condition;
  std::vector<cpython::Frame> python;
  std::vector<sampling::ModuleCall> modules;
  std::optional<symbols::NativeStack> native;
  bool native_clipped = false;
  bool native_lost = false;  // It was copied, but the symbolizer has failed.
  symbols::SharedCode code;  // Under which it was unwound.
  std::shared_ptr<symbols::PerfMapFile>
      perf_map;  // Null without generated code.

  // The stack that ends at each outer Python frame, where no native frames mix
  // in.
  std::vector<capture::StackId> python_path;
};

// Names a sample's frames, merges them, and interns the result. It belongs to
// the recording thread.
class StackInterner {
 public:
  StackInterner(capture::ChunkBuilder& builder, symbols::Symbolizer& symbolizer)
      : builder_(builder), symbolizer_(symbolizer) {}

  // Looks up all the new ones among these addresses at once. Returns whether
  // the symbolizer answered.
  bool learn(const symbols::SharedCode& code, std::vector<Address> addresses);

  capture::StackId intern(ThreadSample& sample);
  capture::StackId intern(const std::vector<cpython::Frame>& frames,
                          bool truncated = false);

  capture::StackId with_native(capture::StackId stack, Address pc,
                               const symbols::SharedCode& code);

  // To be called when the builder is reset. Symbols are kept.
  void forget_ids();

 private:
  struct Symbols {
    symbols::Symbol symbol;
    const symbols::Module* module = nullptr;
    bool is_interpreter = false;
    bool is_evaluator = false;
    // The function, then those inlined. Empty until they are needed.
    std::vector<capture::FrameId> frames = {};
  };
  struct PairHash {
    std::size_t operator()(const std::pair<std::uint64_t, int>& key) const {
      return hash_of(key.first, key.second);
    }
  };

  capture::StackId with_marker(capture::StackId stack, std::string_view marker);
  capture::StackId with_python(capture::StackId stack,
                               const cpython::Frame& frame);
  // With the module that it calls, if any.
  capture::StackId with_python(capture::StackId stack,
                               const ThreadSample& sample, std::size_t frame);
  capture::StackId with_inner_markers(capture::StackId stack,
                                      const sampling::Condition& condition);
  capture::StackId intern_python(ThreadSample& sample);
  capture::StackId intern_merged(const ThreadSample& sample,
                                 std::span<Symbols* const> symbols);
  std::optional<std::vector<Symbols*>> symbols_of(const ThreadSample& sample);
  Symbols* known_at(Address pc, const symbols::CodeMap& code);
  static Symbols to_symbols(symbols::Symbol symbol,
                            const symbols::CodeRange* range);
  capture::StackId with_symbols(capture::StackId stack, Symbols& symbols);
  capture::StackId with_generated(capture::StackId stack,
                                  const ThreadSample& sample, Address pc,
                                  bool calls_evaluator);
  void limit_memory();

  capture::ChunkBuilder& builder_;
  symbols::Symbolizer& symbolizer_;
  std::unordered_map<std::pair<std::uint64_t, int>, capture::FrameId, PairHash>
      python_frames_;
  std::unordered_map<sampling::SharedModuleName, capture::FrameId>
      module_frames_;
  // By offset in the file.
  std::unordered_map<std::shared_ptr<symbols::Module>,
                     std::unordered_map<Address, Symbols>>
      symbols_;
  std::unordered_map<std::string_view, capture::FrameId> markers_;
  std::size_t symbol_bytes_ = 0;
};

}  // namespace gpuprof::recording
