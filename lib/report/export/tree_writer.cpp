#include "lib/report/export/tree_writer.h"

#include <unordered_map>
#include <vector>

#include "lib/report/export/json_text.h"

namespace gpuprof::report {
namespace {

class PickleWriter final : public TreeWriter {
 public:
  explicit PickleWriter(Output& output) : output_(output) {
    output_.write("\x80\x02");
  }

  void number(std::uint64_t value) override {
    // Readers in JavaScript refuse what a double cannot hold.
    value &= (std::uint64_t{1} << 53) - 1;
    if (value <= INT32_MAX) {
      put("J", value, 4);
    } else {
      put("\x8a\x07", value, 7);
    }
    end_value();
  }
  void boolean(bool value) override {
    output_.write(value ? "\x88" : "\x89");
    end_value();
  }
  void text(std::string_view utf8) override {
    const auto [entry, added] =
        texts_.try_emplace(std::string(utf8), remembered_);
    if (added) {
      put("X", utf8.size(), 4);
      output_.write(utf8);
      ++remembered_;
    }
    put(added ? "r" : "j", entry->second, 4);
    end_value();
  }
  // An item at a time: that reader passes a batch as the arguments of one call.
  void list(const Body& items) override { container("]", "a", items, ""); }
  void tuple(const Body& items) override { container("(", "", items, "t"); }
  void dict(const Body& items) override { container("}(", "", items, "u"); }
  void shared(std::uint64_t id, const Body& value) override {
    if (const auto found = shared_.find(id); found != shared_.end()) {
      put("j", found->second, 4);
      return end_value();
    }
    after_value_.emplace_back();
    value();
    after_value_.pop_back();
    put("r", shared_[id] = remembered_++, 4);
    end_value();
  }
  void finish() override { output_.write("."); }

 private:
  void put(std::string bytes, std::uint64_t value, int size) {
    for (int i = 0; i < size; ++i) bytes += static_cast<char>(value >> 8 * i);
    output_.write(bytes);
  }
  void end_value() { output_.write(after_value_.back()); }
  void container(std::string_view begin, std::string_view after_item,
                 const Body& items, std::string_view end) {
    output_.write(begin);
    after_value_.push_back(after_item);
    items();
    after_value_.pop_back();
    output_.write(end);
    end_value();
  }

  Output& output_;
  std::vector<std::string_view> after_value_ = {""};
  std::unordered_map<std::string, std::uint32_t> texts_;
  std::unordered_map<std::uint64_t, std::uint32_t> shared_;
  std::uint32_t remembered_ = 0;
};

class JsonWriter final : public TreeWriter {
 public:
  explicit JsonWriter(Output& output) : output_(output) {}

  void number(std::uint64_t value) override {
    begin_value(std::to_string(value));
  }
  void boolean(bool value) override { begin_value(value ? "true" : "false"); }
  void text(std::string_view utf8) override { begin_value(json_string(utf8)); }
  void list(const Body& items) override { container("[", items, "]"); }
  void tuple(const Body& items) override { list(items); }
  void dict(const Body& items) override { container("{", items, "}"); }
  void shared(std::uint64_t /*id*/, const Body& value) override { value(); }
  void finish() override { output_.write("\n"); }

 private:
  struct Level {
    bool is_dict = false;
    std::size_t values = 0;
  };

  void begin_value(std::string_view text) {
    Level& level = levels_.back();
    if (level.values > 0) {
      output_.write(level.is_dict && level.values % 2 == 1 ? ":" : ",");
    }
    ++level.values;
    output_.write(text);
  }
  void container(std::string_view begin, const Body& items,
                 std::string_view end) {
    begin_value(begin);
    levels_.push_back({begin == "{"});
    items();
    levels_.pop_back();
    output_.write(end);
  }

  Output& output_;
  std::vector<Level> levels_ = {{}};
};

}  // namespace

std::unique_ptr<TreeWriter> make_pickle_writer(Output& output) {
  return std::make_unique<PickleWriter>(output);
}
std::unique_ptr<TreeWriter> make_json_writer(Output& output) {
  return std::make_unique<JsonWriter>(output);
}

}  // namespace gpuprof::report
