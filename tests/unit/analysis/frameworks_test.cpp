#include <catch2/catch.hpp>

#include "lib/frameworks/cython/cython_names.h"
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

TEST_CASE("Rust's names keep their types and traits") {
  CHECK(without_template_arguments("<a::B<c::D> as e::F<fn() -> G>>::h::<I>") ==
        "<a::B<> as e::F<>>::h::<>");
  CHECK(without_template_arguments("a::<impl b::C for d::E<F>>::g") ==
        "a::<impl b::C for d::E<>>::g");
}

TEST_CASE("Cython's counters are told from the lengths of its scopes") {
  const auto name = [](std::string_view symbol) {
    const auto found = cython_function(symbol, "/pkg/load.cpython-312.so");
    return found ? found->name : "none";
  };
  CHECK(name("__pyx_pw_3pkg_4load_5hello_world") == "pkg.load.hello_world");
  CHECK(name("__pyx_pf_3pkg_4load_4read_all") == "pkg.load.read_all");
  CHECK(name("__pyx_pf_3pkg_4load_data") == "pkg.load.data");
  CHECK(name("__pyx_pf_3pkg_4load_4Loop_run") == "pkg.load.Loop.run");
  CHECK(name("__pyx_f_3pkg_4load_4Loop__poll") == "pkg.load.Loop._poll");
  CHECK(name("__pyx_pf_3pkg_4load_4Loop_4size___get__") ==
        "pkg.load.Loop.size.__get__");
  CHECK(name("__pyx_fuse_0_1__pyx_pw_3pkg_4load_13sum") == "pkg.load.sum");
  CHECK(name("__pyx_tp_dealloc_3pkg_4load_Loop") ==
        "pkg.load.Loop.__dealloc__");
  for (const char* other : {"__pyx_f_", "__pyx_f_99pkg_x", "__pyx_pw_3pkg_7",
                            "__pyx_memoryview_new", "__pyx_fuse_"}) {
    CHECK(name(other) == "none");
  }
}

}  // namespace gpuprof::frameworks
