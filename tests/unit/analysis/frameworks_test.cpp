#include <catch2/catch.hpp>

#include "lib/frameworks/frame_class.h"
#include "lib/frameworks/names.h"
#include "lib/frameworks/native_names.h"

namespace gpuprof::frameworks {

TEST_CASE("installed code is known without its folder too") {
  for (const char* path :
       {"train.py", "/job/typing.py", "/job/transformers/model.py",
        "datasets/coco.py", "torchy/model.py"}) {
    CAPTURE(path);
    CHECK(origin_of(path) == Origin::kProject);
  }
  for (const char* path :
       {"/usr/lib/python3.11/typing.py", "typing.py",
        "multiprocessing/connection.py", "torch/nn/modules/module.py",
        "transformers/models/llama/modeling_llama.py",
        "datasets/arrow_dataset.py", "asyncio/events.py"}) {
    CAPTURE(path);
    CHECK(origin_of(path) != Origin::kProject);
  }
}

TEST_CASE("a rule matches whole folder names only") {
  const auto waits = [](const char* path) {
    return classify(FrameKind::kPython, "synchronize", path).wait != nullptr;
  };
  CHECK(waits("torch/cuda/__init__.py"));
  CHECK(waits("/src/pytorch/torch/cuda/streams.py"));
  CHECK_FALSE(waits("/home/me/pytorch/cuda/timing.py"));
  CHECK(role_of("/x/torch/multiprocessing/spawn.py", "_wrap") ==
        capture::kRank);
  CHECK(role_of("/x/mytorch/multiprocessing/spawn.py", "_wrap").empty());
}

TEST_CASE("Gloo's functions are not its annotations of collectives") {
  CHECK(classify(FrameKind::kRange, "gloo:all_reduce", "").is_distributed);
  CHECK(classify(FrameKind::kNative, "gloo::allreduce", "").wait == nullptr);
}

TEST_CASE("kernels are classed by their work") {
  CHECK(work_of("_Z13ncclDevKernel_Generic") == GpuWork::kCommunication);
  CHECK(work_of("hipblasGemm") == GpuWork::kCompute);
  CHECK(work_of("Memcpy HtoD (Pinned -> Device)") == GpuWork::kMemory);
  CHECK(work_of("CopyHostToDevice") == GpuWork::kMemory);
}

TEST_CASE("a lambda within an operator's entry is not the entry") {
  CHECK(operator_entered_by("at::_ops::mm::call") == "aten::mm");
  CHECK_FALSE(
      operator_entered_by("at::_ops::mm::call(int)::{lambda()#1}::call"));
}

TEST_CASE("brackets in the names of C++ operators are not template arguments") {
  CHECK(without_template_arguments("a<b>::operator<<") == "a<>::operator<<");
  CHECK(without_template_arguments("a<b>::operator->") == "a<>::operator->");
}

}  // namespace gpuprof::frameworks
