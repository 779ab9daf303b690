#include "lib/frameworks/python_files.h"

#include <algorithm>
#include <span>

#include "lib/frameworks/frame_rules.h"

namespace gpuprof::frameworks {
namespace {

// Parts of the paths of the standard library, and of generated code.
constexpr auto kPythonParts = std::to_array<std::string_view>(
    {"/lib/python3", "/lib64/python3", "<frozen ", kFxGraphFile,
     kInductorCacheFolder});

constexpr auto kLauncherPackages =
    std::to_array<std::string_view>({"IPython",     "_pytest",
                                     "accelerate",  "celery",
                                     "composer",    "coverage",
                                     "debugpy",     "deepspeed",
                                     "distributed", "django",
                                     "fastapi",     "fastapi_cli",
                                     "flask",       "granian",
                                     "gunicorn",    "hypercorn",
                                     "ipykernel",   "ipykernel_launcher.py",
                                     "lightning",   "mpi4py",
                                     "pytest",      "pytorch_lightning",
                                     "ray",         "rq",
                                     "streamlit",   "submitit",
                                     "torch",       "transformers",
                                     "uvicorn"});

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

bool is_in_any(std::string_view path,
               std::span<const std::string_view> modules) {
  return std::ranges::any_of(modules, [path](std::string_view module) {
    return is_in_module(path, module);
  });
}

bool is_traced_library(std::string_view path) {
  return std::ranges::count(kCommonPackages, first_name(path)) > 0 ||
         std::ranges::any_of(kDatasetsModules, [path](std::string_view module) {
           return path.starts_with(module);
         });
}

}  // namespace

Origin origin_of(std::string_view path, std::string_view function) {
  if (without_install_folder(path).starts_with("torch/") ||
      is_in_any(path, kPyTorchModules)) {
    return Origin::kPyTorch;
  }
  if (!installed_package(path).empty() || is_traced_library(path) ||
      is_in_any(path, kTrainerModules)) {
    return Origin::kLibrary;
  }
  // As the methods of a dataclass are.
  const bool is_generated =
      (path == "<string>" && function.starts_with("__")) ||
      is_generated_by_inductor(path);
  const auto has = [path](std::string_view part) {
    return path.find(part) != path.npos;
  };
  return is_generated || std::ranges::any_of(kPythonParts, has) ||
                 std::ranges::count(kStandardModules, first_name(path)) > 0
             ? Origin::kPython
             : Origin::kProject;
}

// As ".../ab/cab<49 more>.py": a hash in base 32, in a folder named after its
// first two digits.
bool is_generated_by_inductor(std::string_view path) {
  constexpr std::size_t kHashDigits = 51;
  constexpr std::size_t kEnding =
      std::string_view("/ab/c.py").size() + kHashDigits;
  if (path.size() < kEnding || !path.ends_with(".py")) return false;
  const std::string_view ending = path.substr(path.size() - kEnding);
  const std::string_view hash = ending.substr(5, kHashDigits);
  return ending[0] == '/' && ending.substr(3, 2) == "/c" &&
         hash.starts_with(ending.substr(1, 2)) &&
         hash.find_first_not_of("abcdefghijklmnopqrstuvwxyz234567") ==
             hash.npos;
}

std::string_view installed_package(std::string_view path) {
  for (const std::string_view folder : kPackageFolders) {
    if (const std::size_t at = path.rfind(folder); at != path.npos) {
      return first_name(path.substr(at + folder.size()));
    }
  }
  return {};
}

bool is_launcher_package(std::string_view package) {
  return std::ranges::count(kLauncherPackages, package) > 0;
}

std::string_view without_install_folder(std::string_view path) {
  for (const std::string_view folder : {"-packages", "/python3"}) {
    const std::size_t at = path.rfind(folder);
    if (at != path.npos) return path.substr(path.find('/', at + 1) + 1);
  }
  // A framework's checkout.
  for (const std::span<const std::string_view> modules :
       {std::span<const std::string_view>(kPyTorchModules),
        std::span<const std::string_view>(kTrainerModules)}) {
    for (const std::string_view module : modules) {
      if (path.starts_with('/') && is_in_module(path, module)) {
        return path.substr(path.rfind(module));
      }
    }
  }
  return path;
}

}  // namespace gpuprof::frameworks
