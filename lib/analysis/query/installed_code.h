#pragma once

#include <algorithm>
#include <array>
#include <string_view>

namespace gpuprof::analysis {

// PyTorch's traces name a file from its entry of sys.path onwards, so installed
// code is known only by its package. These are those common in training jobs.
inline bool is_installed_by_name(std::string_view relative_path) {
  constexpr std::array kPackages = {"PIL",
                                    "accelerate",
                                    "apex",
                                    "datasets",
                                    "deepspeed",
                                    "diffusers",
                                    "einops",
                                    "functorch",
                                    "lightning",
                                    "numpy",
                                    "pandas",
                                    "peft",
                                    "pytorch_lightning",
                                    "ray",
                                    "scipy",
                                    "sklearn",
                                    "sympy",
                                    "timm",
                                    "tokenizers",
                                    "torch",
                                    "torchaudio",
                                    "torchrec",
                                    "torchvision",
                                    "tqdm",
                                    "transformers",
                                    "triton",
                                    "vllm",
                                    "wandb",
                                    "xformers"};
  constexpr std::array kStandard = {"_collections_abc.py",
                                    "_weakrefset.py",
                                    "abc.py",
                                    "ast.py",
                                    "asyncio",
                                    "collections",
                                    "concurrent",
                                    "contextlib.py",
                                    "copy.py",
                                    "ctypes",
                                    "dataclasses.py",
                                    "dis.py",
                                    "enum.py",
                                    "functools.py",
                                    "hmac.py",
                                    "importlib",
                                    "inspect.py",
                                    "json",
                                    "linecache.py",
                                    "logging",
                                    "multiprocessing",
                                    "os.py",
                                    "pathlib.py",
                                    "pickle.py",
                                    "posixpath.py",
                                    "queue.py",
                                    "random.py",
                                    "re",
                                    "runpy.py",
                                    "selectors.py",
                                    "signal.py",
                                    "socket.py",
                                    "subprocess.py",
                                    "tempfile.py",
                                    "threading.py",
                                    "traceback.py",
                                    "typing.py",
                                    "unittest",
                                    "warnings.py",
                                    "weakref.py"};
  const std::string_view first =
      relative_path.substr(0, relative_path.find('/'));
  return std::ranges::count(kPackages, first) +
             std::ranges::count(kStandard, first) >
         0;
}

}  // namespace gpuprof::analysis
