// Phases and stalls, each beside a healthy loop that looks like it.
#include <catch2/catch.hpp>

#include "lib/analysis/query/table.h"
#include "lib/analysis/time/gpu/line_causes.h"
#include "lib/profile/code/user_phases.h"
#include "tests/unit/analysis/profile_builder.h"

namespace gpuprof::analysis::testing {
namespace {

Frame module_call() { return torch("nn/modules/module.py", "_call_impl"); }
Frame backward_call() { return torch("autograd/__init__.py", "backward"); }
Frame optimizer_step() { return torch("optim/optimizer.py", "wrapper"); }
Frame in_package(const std::string& file, const std::string& name,
                 int line = 1) {
  return python("/env/lib/python3.12/site-packages/" + file, name, line);
}
Frame in_stdlib(const std::string& file, const std::string& name) {
  return python("/usr/lib/python3.12/" + file, name);
}
State asleep() { return blocked("clock_nanosleep"); }

struct LoopJob : ProfileBuilder {
  std::uint32_t main = process();
  Stack outer = {};

  LoopJob& at(int ticks, const Stack& inner, const State& state = running()) {
    Stack frames = outer;
    frames.insert(frames.end(), inner.begin(), inner.end());
    spend(main, ticks, frames, state);
    return *this;
  }
  // Of 100 ms each.
  LoopJob& steps(int count) {
    for (int i = 0; i < count; ++i) {
      at(3, {own("train", 10), module_call()})
          .at(4, {own("train", 11), backward_call()})
          .at(3, {own("train", 12), optimizer_step()});
    }
    return *this;
  }
  // Of 20 ms each, with no model.
  LoopJob& turns(int count) {
    for (int i = 0; i < count; ++i) {
      at(1, {own("serve", 10)}).at(1, {own("serve", 11)});
    }
    return *this;
  }
};

}  // namespace

TEST_CASE("the highest phase in a stack counts") {
  const Frame closure = in_package(
      "pytorch_lightning/loops/optimization/automatic.py", "closure");
  const auto [frames, expected] = GENERATE_COPY(table<Stack, std::string>({
      {{optimizer_step()}, "optimizer"},
      {{optimizer_step(), closure, own("on_after_backward", 3)}, "other"},
      {{optimizer_step(), own("closure", 3), module_call()}, "forward"},
      {{backward_call(), module_call()}, "backward"},
      {{torch("utils/data/dataloader.py", "__next__"), module_call(),
        torch("serialization.py", "save")},
       "data"},
      {{in_package("lightning/pytorch/loops/evaluation_loop.py", "run"),
        module_call()},
       "evaluation"},
      {{in_package("other/loops/evaluation_loop.py", "run"), module_call()},
       "forward"},
  }));
  LoopJob job;
  job.at(1, frames);
  CHECK(table_of(View(job.profile(), {}), {Grouping::kPhase})
            .rows.at(0)
            .frame.name == expected);
}

TEST_CASE("a function's name makes it an evaluation only if its stacks agree") {
  const auto [name, inner, expected] =
      GENERATE(table<std::string, Frame, std::string>({
          {"runValidation", module_call(), "evaluation"},
          {"validate_input", torch("_tensor.py", "size"), "other"},
          {"evaluate_candidate", backward_call(), "backward"},
          {"train_and_eval", module_call(), "forward"},
          {"interval", module_call(), "forward"},
          {"save_checkpoint", torch("_tensor.py", "numpy"), "checkpoint"},
      }));
  LoopJob job;
  job.at(1, {own(name, 5), inner});
  find_user_phases(job.profile());
  CHECK(table_of(View(job.profile(), {}), {Grouping::kPhase})
            .rows.at(0)
            .frame.name == expected);
}

TEST_CASE("checkpoints are a finding if they are costly, and come again") {
  const auto [ticks, turns, found, noted] =
      GENERATE(table<int, int, bool, bool>({{30, 5, true, false},
                                            {5, 5, false, false},
                                            {25, 1, false, false},
                                            {40, 1, false, true},
                                            {150, 1, true, false}}));
  LoopJob job;
  for (int turn = 0; turn < turns; ++turn) {
    job.steps(10).at(ticks,
                     {own("train", 15), torch("serialization.py", "save")});
  }
  const Diagnosis diagnosis = job.steps(10).diagnose();
  CHECK(places(diagnosis) ==
        (found ? Places{"checkpoint train.py:15"} : Places{}));
  CHECK(diagnosis.withheld.size() == (noted ? 1 : 0));
}

TEST_CASE("a job that only evaluates does not evaluate too much") {
  LoopJob job;
  job.at(500,
         {own("main", 3), in_package("transformers/trainer.py", "evaluate"),
          module_call()});
  const Diagnosis diagnosis = job.diagnose();
  CHECK(diagnosis.findings.empty());
  CHECK(diagnosis.withheld.empty());
}

TEST_CASE(
    "the line that starts a framework's loop is not where its time goes") {
  LoopJob job;
  job.outer = {own("main", 3), in_package("transformers/trainer.py",
                                          "_inner_training_loop", 7)};
  const Stack model = {in_package("transformers/models/gpt2.py", "forward", 9),
                       module_call()};
  job.at(100, model);
  for (Nanos step = 0; step < 10; ++step) {
    job.kernel(job.main, model, (100 * step + 1) * kMillisecond, kMillisecond);
  }
  const Diagnosis diagnosis = job.diagnose();
  CHECK(places(diagnosis) == Places{"python gpt2.py:9"});
  CHECK_THAT(first_text(diagnosis),
             Catch::Contains("transformers/models/gpt2.py:9") &&
                 !Catch::Contains("cheaper"));
  const View view(job.profile(), {});
  CHECK(group(view, view.samples(), Grouping::kOwnLine).front().frame.line ==
        9);
}

TEST_CASE("each stall has its own time, length and line") {
  LoopJob job;
  job.steps(30).at(400, {own("train", 15), own("upload", 2)}, asleep());
  job.steps(30).at(120, {own("train", 16)}).steps(30);
  const Diagnosis diagnosis = job.diagnose();
  CHECK(places(diagnosis) == Places{"stall train.py:2", "stall train.py:16"});
  CHECK(diagnosis.findings.at(0).time == 3 * kSecond);
  CHECK(diagnosis.findings.at(1).lost == 1200 * kMillisecond);
  CHECK(first_text(diagnosis) ==
        "MainThread stood still once, for 4.0 s, from 3.0 s into the capture. "
        "It was asleep in upload (train.py:2). "
        "A usual step takes 100 ms. Do that less often, or in a background "
        "thread.");
}

TEST_CASE("a stall within the model is found too") {
  LoopJob job;
  job.steps(20)
      .at(150, {own("train", 10), module_call(), own("forward", 3)},
          blocked("read"))
      .steps(20);
  CHECK(places(job.diagnose()) == Places{"stall train.py:3"});
}

TEST_CASE("a stall that outlasts the capture says so") {
  LoopJob job;
  const Diagnosis diagnosis =
      job.steps(20).at(300, {own("train", 15)}, blocked("read")).diagnose();
  CHECK(places(diagnosis) == Places{"stall train.py:15"});
  CHECK_THAT(first_text(diagnosis), Catch::Contains("for 3.0 s until the end"));
}

TEST_CASE("these are no stalls") {
  LoopJob job;
  SECTION("a start-up") {
    job.at(200, {own("main", 2)}, blocked("read")).steps(30);
  }
  SECTION("the next stage of a program") {
    job.turns(100)
        .at(150, {own("main", 5)}, asleep())
        .at(200, {own("main", 6)});
  }
  SECTION("a long pass in every step") {
    for (int i = 0; i < 4; ++i) {
      job.turns(20).at(120, {own("train", 11), backward_call()});
    }
  }
  SECTION("an epoch between two evaluations") {
    for (int i = 0; i < 3; ++i) {
      job.outer = {own("main", 2)};
      job.steps(10).outer = {own("main", 3)};
      for (int batch = 0; batch < 80; ++batch) {
        job.at(1, {own("score", 4), module_call()}).at(1, {own("score", 5)});
      }
    }
  }
  SECTION("a lull in the requests") {
    job.turns(100)
        .at(150, {own("serve", 9), in_stdlib("queue.py", "get")}, blocked())
        .turns(100);
  }
  SECTION("a poller") {
    for (int i = 0; i < 5; ++i) {
      job.turns(15).at(100, {own("serve", 12)}, asleep());
    }
    job.turns(15);
  }
  CHECK(places(job.diagnose()).empty());
}

TEST_CASE("a loop without a model stalls too") {
  LoopJob job;
  job.turns(100)
      .at(150, {own("serve", 12), in_stdlib("http/client.py", "getresponse")},
          blocked("recvfrom"))
      .turns(100);
  CHECK(places(job.diagnose()) == Places{"stall train.py:12"});
}

TEST_CASE("a blocked event loop is a stall, but not in a notebook") {
  const bool in_notebook = GENERATE(false, true);
  LoopJob job;
  job.outer = {own("<module>", 40),
               in_stdlib("asyncio/base_events.py", "run_forever")};
  Stack handler = {own("answer", 20)};
  if (in_notebook) {
    handler.insert(handler.begin(),
                   in_package("IPython/core/interactiveshell.py", "run_code"));
  }
  for (const int ticks : {30, 60, 30}) {
    job.at(100, {in_stdlib("selectors.py", "select")}, blocked("epoll_wait"))
        .at(ticks, handler, asleep());
  }
  const Diagnosis diagnosis =
      job.at(100, {in_stdlib("selectors.py", "select")}, blocked("epoll_wait"))
          .diagnose();
  CHECK(places(diagnosis) ==
        (in_notebook ? Places{} : Places{"stall train.py:20"}));
  if (in_notebook) return;
  CHECK_THAT(first_text(diagnosis),
             Catch::StartsWith("The event loop of MainThread was blocked 3 "
                               "times, for 23% of 5.2 s (600 ms at 2.3 s, "));
}

TEST_CASE(
    "host code that a wait for the GPU has exposed counts as that wait's") {
  // The host waits 30 ms, and at once again. Without that, it would have got
  // through the 8 ms of the step's start while the GPU was still at work.
  LoopJob job;
  job.at(90, {own("train", 20)});
  for (Nanos start = kMillisecond; start < 850 * kMillisecond;
       start += 40 * kMillisecond) {
    job.kernel(job.main, {own("train", 20)}, start, 31 * kMillisecond);
    job.synchronize(job.main, {own("norms", 7)}, start + kMillisecond,
                    30 * kMillisecond);
    job.kernel(job.main, {own("norms", 7)}, start + 31400 * kMicrosecond,
               600 * kMicrosecond);
    job.synchronize(job.main, {own("norms", 7)}, start + 31900 * kMicrosecond,
                    100 * kMicrosecond);
  }
  const Diagnosis diagnosis = job.diagnose();
  CHECK(places(diagnosis) == Places{"sync train.py:7"});
  CHECK(diagnosis.findings.at(0).lost == diagnosis.idle.at(0).gpu->time.idle);
}

TEST_CASE("one line's costs to the GPU are added up before any threshold") {
  const Frame line = own("norms", 7);
  const Frame other = own("train", 20);
  const IdleTime idle{.charges = {{{Cause::kSync, &line}, 6},
                                  {{Cause::kLaunch, &line}, 4},
                                  {{Cause::kPython, &line}, 8},
                                  {{Cause::kPython, &other}, 9}}};
  CHECK(merge_causes_by_line(idle) ==
        Charges{{{Cause::kSync, &line}, 18}, {{Cause::kPython, &other}, 9}});
}

}  // namespace gpuprof::analysis::testing
