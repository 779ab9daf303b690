#include "lib/profile/code/ownership.h"

#include <catch2/catch.hpp>

#include "tests/unit/analysis/profile_builder.h"

namespace gpuprof::analysis::testing {
namespace {

Frame installed_frame(const std::string& file, const std::string& name) {
  return python("/env/lib/python3.12/site-packages/" + file, name);
}

// The short path of each frame, with a star if it is the user's.
Places owners(const Stack& frames, const std::vector<std::string>& command = {},
              const std::vector<std::string>& named = {}) {
  ProfileBuilder job;
  const auto main = job.process();
  job.process_of(main).command = command;
  job.spend(main, 1, frames);
  find_own_code(job.profile(), named);
  Places result;
  const StackTree& stacks = job.profile().stacks;
  for (const FrameId id : stacks.frames(job.stack(frames))) {
    const Frame& frame = stacks.frame(id);
    result.push_back((frame.traits.is_own ? "*" : "") +
                     std::string(frame.short_path()));
  }
  for (const Notice& notice : job.profile().notices) {
    result.push_back(notice.text);
  }
  return result;
}

}  // namespace

TEST_CASE(
    "a script's project is the user's, and its paths keep their package") {
  CHECK(owners({python("/job/train.py", "<module>"),
                python("/job/acme/data.py", "load"),
                python("/src/tools/kit/io.py", "read"),
                python("/usr/lib/python3.12/json/decoder.py", "decode"),
                torch("nn/module.py", "f"),
                python("/src/pytorch/torch/nn/init.py", "f"),
                python("/src/transformers/trainer.py", "f"),
                python("<string>", "__init__")}) ==
        Places{"*train.py", "*acme/data.py", "*kit/io.py", "json/decoder.py",
               "torch/nn/module.py", "torch/nn/init.py",
               "transformers/trainer.py", "<string>"});
}

TEST_CASE("the package of an entry point is the user's, wherever it is") {
  const Frame shim = python("/env/bin/acme-train", "<module>", 8);
  const Frame runpy = python("<frozen runpy>", "_run_code");
  const Frame numpy = installed_frame("numpy/lib.py", "median");
  CHECK(owners({shim, installed_frame("acme/cli.py", "main"), numpy}) ==
        Places{"acme-train", "*acme/cli.py", "numpy/lib.py"});
  CHECK(
      owners({runpy, installed_frame("acme/__main__.py", "<module>"), numpy}) ==
      Places{"<frozen runpy>", "*acme/__main__.py", "numpy/lib.py"});
  CHECK(owners({shim, python("/src/acme/cli.py", "main"),
                python("/src/acme/io/read.py", "f")}) ==
        Places{"acme-train", "*acme/cli.py", "*acme/io/read.py"});
  CHECK(owners({runpy, python("/src/acme/jobs/fit.py", "<module>")},
               {"python", "-m", "acme.jobs.fit"}) ==
        Places{"<frozen runpy>", "*acme/jobs/fit.py"});
}

TEST_CASE("a package that a spawned worker imports is no entry point") {
  CHECK(owners({python("<string>", "<module>"),
                python("<frozen importlib._bootstrap>", "_find_and_load"),
                installed_frame("pandas/__init__.py", "<module>")})
            .back() == "pandas/__init__.py");
}

TEST_CASE("a slow exit does not hide the entry point") {
  ProfileBuilder job;
  const auto main = job.process();
  const Stack working = {python("/env/bin/acme-train", "<module>", 8),
                         installed_frame("acme/cli.py", "main")};
  job.spend(main, 1, working);
  job.spend(main, 5, {python("/usr/lib/python3.12/threading.py", "_shutdown")});
  const StackId stack = job.stack(working);
  find_own_code(job.profile(), {});
  CHECK(job.profile().stacks.top(stack).traits.is_own);
}

TEST_CASE("a library that starts workers with -m stays a library") {
  ProfileBuilder job;
  const auto parent = job.process();
  const auto worker = job.process();
  job.process_of(worker).parent_pid = job.process_of(parent).pid;
  const Stack waiting = {python("/job/grid.py", "<module>"),
                         installed_frame("joblib/parallel.py", "retrieve")};
  const bool calls_it = GENERATE(false, true);
  job.spend(parent, 1, calls_it ? waiting : Stack{waiting.front()});
  job.spend(worker, 1, {installed_frame("joblib/popen.py", "<module>")});
  const StackId stack = job.stack(waiting);
  find_own_code(job.profile(), {});
  CHECK(job.profile().stacks.top(stack).traits.is_own == !calls_it);
}

TEST_CASE("a launcher is not the user's, but what it serves is") {
  const Stack frames = {python("/env/bin/uvicorn", "<module>", 8),
                        installed_frame("uvicorn/main.py", "run"),
                        installed_frame("acme/api.py", "answer")};
  CHECK(owners(frames, {"python", "/env/bin/uvicorn", "acme.api:app", "--bind",
                        "localhost:80"}) ==
        Places{"uvicorn", "uvicorn/main.py", "*acme/api.py"});
}

TEST_CASE("--own replaces what the entry point shows") {
  const Stack frames = {
      python("/job/train.py", "<module>"), python("/job/vendor/x.py", "f"),
      python("/job/.venv/lib/python3.12/site-packages/acme/io/read.py", "g")};
  const auto* package =
      GENERATE("acme", "acme.io", "acme/io/", "acme.io.read",
               "/job/.venv/lib/python3.12/site-packages/acme");
  CHECK(owners(frames, {}, {package}) ==
        Places{"train.py", "vendor/x.py", "*acme/io/read.py"});
  CHECK(owners(frames, {}, {"/job/"}) ==
        Places{"*train.py", "*vendor/x.py", "acme/io/read.py"});
  CHECK(owners(frames, {}, {"acm"}) ==
        Places{"*train.py", "*vendor/x.py", "acme/io/read.py",
               "--own acm is ignored, since no stack has a file of it"});
}

}  // namespace gpuprof::analysis::testing
