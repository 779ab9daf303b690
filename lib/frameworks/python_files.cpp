#include "lib/frameworks/python_files.h"

#include <algorithm>

#include "lib/frameworks/frame_rules.h"

namespace gpuprof::frameworks {
namespace {

// Parts of the paths of the standard library, and of generated code.
constexpr auto kNotOwnParts = std::to_array<std::string_view>(
    {"/lib/python3", "/lib64/python3", "<frozen ", kFxGraphFile,
     kInductorCacheFolder});

// PyTorch's traces name a file from its entry of sys.path onwards, so installed
// code is known only by its first name. These are common in training jobs.
constexpr auto kCommonPackages = std::to_array<std::string_view>(
    {"PIL",         "accelerate", "apex",         "deepspeed",
     "diffusers",   "einops",     "functorch",    "lightning",
     "numpy",       "pandas",     "peft",         "pytorch_lightning",
     "ray",         "scipy",      "sklearn",      "sympy",
     "timm",        "tokenizers", "torchaudio",   "torchrec",
     "torchvision", "tqdm",       "transformers", "triton",
     "vllm",        "wandb",      "xformers"});
constexpr auto kStandardModules =
    std::to_array<std::string_view>({"_collections_abc.py",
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
                                     "weakref.py"});

std::string_view first_name(std::string_view path) {
  return path.substr(0, path.find('/'));
}

}  // namespace

bool is_pytorch_file(std::string_view path) {
  return without_install_folder(path).starts_with("torch/") ||
         std::ranges::any_of(kPyTorchModules, [path](std::string_view module) {
           return is_in_module(path, module);
         });
}

bool is_traced_library(std::string_view path) {
  return std::ranges::count(kCommonPackages, first_name(path)) > 0 ||
         std::ranges::any_of(kDatasetsModules, [path](std::string_view module) {
           return path.starts_with(module);
         });
}

bool is_own_code(std::string_view path) {
  const auto has = [path](std::string_view part) {
    return path.find(part) != path.npos;
  };
  return std::ranges::none_of(kPackageFolders, has) &&
         std::ranges::none_of(kNotOwnParts, has) &&
         !path.starts_with("torch/") && !is_traced_library(path) &&
         std::ranges::count(kStandardModules, first_name(path)) == 0;
}

std::string_view without_install_folder(std::string_view path) {
  for (const std::string_view folder : {"-packages", "/python3"}) {
    const std::size_t at = path.rfind(folder);
    if (at != path.npos) return path.substr(path.find('/', at + 1) + 1);
  }
  return path;
}

}  // namespace gpuprof::frameworks
