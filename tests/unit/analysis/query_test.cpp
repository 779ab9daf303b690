#include <catch2/catch.hpp>

#include "lib/report/export/writers.h"
#include "tests/unit/capture/sample_capture.h"

namespace gpuprof::analysis {
namespace {

using Shares = std::map<std::string, std::pair<std::uint64_t, std::uint64_t>>;

Shares shares(const Profile& profile, Metric metric, Grouping grouping) {
  ViewOptions options;
  options.metric = metric;
  const View view(profile, options);
  Shares result;
  for (const Row& row : group(view, view.samples(), grouping)) {
    result[row.frame.name] = {view.shown(row.self), view.shown(row.total)};
  }
  return result;
}

Profile with_native_stack(const std::vector<std::string>& functions) {
  Profile profile;
  StackId stack = kEmptyStack;
  for (const std::string& name : functions) {
    stack = profile.stacks.push(
        stack,
        profile.stacks.intern(
            {.kind = Frame::Kind::kNative, .name = name, .library = "/l.so"}));
  }
  profile.processes.resize(1);
  profile.threads.resize(1);
  profile.states.resize(1);
  profile.cells.push_back({.stack = stack, .samples = 1, .time_ns = kSecond});
  return profile;
}

std::vector<std::string> shown_labels(const Profile& profile) {
  const report::LabelledStacks labelled =
      report::label_stacks(View(profile, {}), {});
  std::vector<std::string> labels;
  for (const std::uint32_t id : labelled.stacks.at(0).labels) {
    labels.push_back(labelled.labels[id]);
  }
  return labels;
}

}  // namespace

TEST_CASE("recursion counts once towards a total") {
  const Profile profile = load_bytes(
      SampleCapture().add("a;a;b", 3, 1000).add("a", 1, 1000).finish());
  CHECK(shares(profile, Metric::kSamples, Grouping::kFunction) ==
        Shares{{"a", {1, 4}}, {"b", {3, 3}}});
}

TEST_CASE("each metric weighs its own samples by their time") {
  const Profile profile = load_bytes(
      SampleCapture()
          .add("python", 1, 1000,
               {.activity = v1::ACTIVITY_RUNNING, .holds_gil = true})
          .add("numpy", 2, 10'000)
          .add("sleep", 3, 100'000, {.activity = v1::ACTIVITY_BLOCKED})
          .finish());
  const Grouping by = Grouping::kLine;
  CHECK(shares(profile, Metric::kWall, by) ==
        Shares{{"python", {1, 1}}, {"numpy", {20, 20}}, {"sleep", {300, 300}}});
  CHECK(shares(profile, Metric::kCpu, by) ==
        Shares{{"python", {1, 1}}, {"numpy", {20, 20}}});
  CHECK(shares(profile, Metric::kGil, by) == Shares{{"python", {1, 1}}});
}

TEST_CASE(
    "a library's time goes to the user's line, and an unsettled caller gets no "
    "self time") {
  const Profile profile =
      load_bytes(SampleCapture()
                     .add("main;step;lib", 5, 1000)
                     .add("main", 2, 1000,
                          {.activity = v1::ACTIVITY_RUNNING, .unsettled = true})
                     .finish());
  CHECK(
      shares(profile, Metric::kSamples, Grouping::kOwnLine).at("step").first ==
      5);
  CHECK(shares(profile, Metric::kSamples, Grouping::kLine) ==
        Shares{{"main", {0, 7}},
               {"step", {0, 5}},
               {"lib", {5, 5}},
               {"[unsettled]", {2, 2}}});
  CHECK(View(profile, {}).quality().unsettled == 2);
}

TEST_CASE("operators lose their overloads, and the dispatcher is folded away") {
  CHECK(shown_labels(with_native_stack({
            "torch::autograd::generated::AddmmBackward0::apply",
            "at::_ops::add_Tensor::call",
            "c10::impl::wrap_kernel_functor_unboxed_<X>::call",
            "at::_ops::add_Tensor::redispatch",
            "at::_ops::mul__Scalar::redispatch",
            "at::_ops::native_layer_norm::call",
            "loop<std::pair<int, int> >",
        })) == std::vector<std::string>{"AddmmBackward0", "aten::add",
                                        "aten::mul_", "aten::native_layer_norm",
                                        "loop<> (l.so)"});
}

TEST_CASE("a name cannot break a folded line") {
  CHECK(shown_labels(with_native_stack({"a;b\nc"})) ==
        std::vector<std::string>{"a,b\\x0ac (l.so)"});
}

}  // namespace gpuprof::analysis
