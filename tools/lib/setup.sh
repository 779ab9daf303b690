# shellcheck shell=bash
# Installs what the scripts in tools/ need. Each step does nothing the second time.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
# Interpreters and PyTorch take 12 GB, so checkouts share them.
export GPUPROF_DEV_CACHE=${GPUPROF_DEV_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/gpuprof-dev}
cache=$GPUPROF_DEV_CACHE

# shellcheck disable=SC2034 # The scripts use it.
read -rd '' -a build_packages <"$root/tools/requirements/build-packages.txt" || true

# shellcheck disable=SC2034 # The scripts use it.
test_packages=(
  catch2 chromium chromium-driver clang-tidy dbus debuginfod dwz fish git golang-go iproute2 libclang-rt-14-dev
  libdebuginfod1 libexpat1-dev libfaketime libjemalloc2 libtcmalloc-minimal4 lintian lld llvm-14 man-db munge openssl
  procps prometheus python3-dev slurm-client slurmctld slurmd systemd tmux zsh
)

# Unlike Debian's default, this clang-tidy skips the system's headers, which took most of its time.
lint_llvm=22
# shellcheck disable=SC2034 # The scripts use it.
lint_packages=("clang-$lint_llvm" clang-format "clang-tidy-$lint_llvm" git shellcheck)

say() { printf '== %s\n' "$*" >&2; }

die() {
  printf '%s: %s\n' "${0##*/}" "$*" >&2
  exit 1
}

# stage NAME COMMAND... runs the command, and prints how long it took.
stage() (
  TIMEFORMAT="== $1: %0R s, with %0U + %0S s of CPU"
  say "$1"
  time "${@:2}"
)

# in_spare_time COMMAND... starts the command on the CPU time that nothing else wants, so it can run beside tests that
# need their share of a core. finish_spare_time waits for it, prints its output and returns its status.
in_spare_time() {
  spare_log=$(mktemp)
  # In a process group of its own, so that all of it can be ended.
  set -m
  (chrt --idle --pid 0 "$BASHPID" && "$@") </dev/null >"$spare_log" 2>&1 &
  spare_job=$!
  set +m
  trap 'kill -- "-$spare_job" 2>/dev/null || true; rm -f "$spare_log"' EXIT
}

finish_spare_time() {
  local status=0
  wait "$spare_job" || status=$?
  trap - EXIT
  cat "$spare_log"
  rm "$spare_log"
  return "$status"
}

install_packages() {
  if ! command -v apt-get >/dev/null; then
    say "This is not Debian or Ubuntu. Install the equivalents of: $*"
    return
  fi
  local package missing=() as_root=()
  for package in "$@"; do
    dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null | grep -qx installed || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  if ((EUID != 0)); then
    command -v sudo >/dev/null || die "packages are missing. As root: apt-get install ${missing[*]}"
    as_root=(sudo)
  fi
  say "Installing ${missing[*]}"
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends \
    "${missing[@]}" >/dev/null
}

# configure DIRECTORY CMAKE_OPTION...
configure() {
  local directory=$1
  shift
  if command -v ccache >/dev/null; then
    export CCACHE_BASEDIR=$root
    set -- "$@" -DCMAKE_CXX_COMPILER_LAUNCHER=ccache
  fi
  [[ -z ${CI:-} ]] || set -- "$@" -DGPUPROF_WERROR=ON
  install_cuda_headers
  cmake -S "$root" -B "$directory" -G Ninja --log-level=WARNING -DGPUPROF_CUDA_HEADERS="$cache/cuda-headers" "$@" \
    >/dev/null
}

# Makes $cache/cuda-headers/RELEASE for each line of tools/requirements/cuda-headers.txt.
install_cuda_headers() {
  local headers=$cache/cuda-headers list=$root/tools/requirements/cuda-headers.txt words include
  # Only headers are taken, and not every release has a wheel for aarch64.
  local platforms=(--only-binary :all: --platform=manylinux{2014,_2_{18..35}}_x86_64)
  cmp -s "$list" "$headers/list.txt" && return
  install_packages python3 python3-venv
  say "Fetching NVIDIA's headers"
  rm -rf "$headers"
  /usr/bin/python3 -m venv "$headers/venv"
  while read -ra words; do
    "$headers/venv/bin/pip" install --quiet --no-deps "${platforms[@]}" --target "$headers/wheels" "${words[@]:1}"
    for include in "$headers"/wheels/nvidia/*/include; do cp -rT "$include" "$headers/${words[0]}"; done
    rm -r "$headers/wheels"
  done < <(grep -v '^#' "$list")
  rm -r "$headers/venv"
  cp "$list" "$headers/list.txt"
}

# install_venv NAME [PIP_OPTION...] makes $cache/NAME from tools/requirements/NAME.txt.
install_venv() {
  local venv=$cache/$1 requirements=$root/tools/requirements/$1.txt
  cmp -s "$requirements" "$venv/requirements.txt" && return
  install_packages python3 python3-venv
  say "Installing the Python packages of tools/requirements/$1.txt"
  /usr/bin/python3 -m venv "$venv"
  "$venv/bin/pip" install --quiet "${@:2}" --requirement "$requirements"
  cp "$requirements" "$venv/requirements.txt"
}

# install_wheels NAME SERIES... makes $cache/NAME-SERIES, a folder for PYTHONPATH, from tools/requirements/NAME.txt.
install_wheels() {
  local series folder requirements=$root/tools/requirements/$1.txt
  install_venv test
  for series in "${@:2}"; do
    folder=$cache/$1-$series
    cmp -s "$requirements" "$folder/requirements.txt" && continue
    "$cache/test/bin/pip" install --quiet --upgrade --only-binary :all: --python-version "${series%t}" \
      --abi "cp${series/./}" --target "$folder" --requirement "$requirements"
    cp "$requirements" "$folder/requirements.txt"
  done
}

# Makes $cache/cases, which takes PyTorch from $cache/torch rather than install its 6 GB again.
install_case_packages() {
  install_venv torch
  local packages=("$cache"/torch/lib/python3*/site-packages)
  [[ -e $cache/cases/bin/pip ]] || /usr/bin/python3 -m venv "$cache/cases"
  echo "${packages[0]}" >"$cache/cases/${packages[0]#"$cache/torch/"}/torch.pth"
  install_venv cases
}

# install_conda NAME PACKAGE... makes $cache/NAME from conda-forge, if there is micromamba.
install_conda() {
  command -v micromamba >/dev/null && [[ ! -e $cache/$1/installed ]] || return 0
  say "Installing ${*:2} from conda-forge"
  micromamba create --quiet --yes --prefix "$cache/$1" --override-channels --channel conda-forge "${@:2}" >/dev/null
  touch "$cache/$1/installed"
}

# install_conda_pythons SERIES... makes $cache/conda-SERIES for each, such as 3.12 or 3.14t.
install_conda_pythons() {
  local series number build
  for series in "$@"; do
    number=${series%t}
    build=cp${series/./}
    ((${number#3.} >= 13)) || build=cpython
    install_conda "conda-$series" "python=$number.*=*_$build"
  done
}

# fetch_kernel FOLDER META_PACKAGE [APT_WRAPPER] makes FOLDER/vmlinuz for QEMU, without installing it on this machine.
fetch_kernel() {
  local folder=$1 package
  [[ ! -e $folder/vmlinuz ]] || return 0
  package=$("${@:3}" apt-cache depends "$2" | awk '/Depends: linux-image/ { print $2 }')
  say "Fetching $package"
  rm -rf "$folder"
  mkdir -p "$folder/package"
  (cd "$folder/package" && "${@:3}" apt-get download -qq "$package" && dpkg-deb --extract ./*.deb .)
  mv "$folder"/package/boot/vmlinuz-* "$folder/vmlinuz"
  rm -r "$folder/package"
}

install_debian_kernel() {
  install_packages cpio qemu-system-x86
  fetch_kernel "$cache/debian-kernel" linux-image-cloud-amd64
}

# install_package_tools CPU
install_package_tools() {
  install_packages binutils debhelper git patchelf
  install_venv package
  if [[ $1 == x86_64 ]]; then
    install_conda glibc-2.28 gxx_impl_linux-64=12 sysroot_linux-64=2.28
  else
    install_conda aarch64/glibc-2.28 gxx_impl_linux-aarch64=14 sysroot_linux-aarch64=2.28
  fi
}

# Makes $cache/release-COMMIT/{bin,lib} from the commit in tools/requirements/last-release.txt.
install_last_release() {
  local commit release
  commit=$(<"$root/tools/requirements/last-release.txt")
  release=$cache/release-$commit
  [[ ! -e $release/installed ]] || return 0
  git -C "$root" cat-file -e "$commit" || die "the last release, $commit, is not in this clone; run git fetch --unshallow"
  say "Building the last release, $commit"
  rm -rf "$release"
  mkdir -p "$release/source"
  git -C "$root" archive "$commit" | tar -x -C "$release/source"
  cmake -S "$release/source" -B "$release/source/build" -G Ninja --log-level=WARNING \
    -DGPUPROF_CUDA_HEADERS="$cache/cuda-headers" >/dev/null
  cmake --build "$release/source/build" --parallel "$(nproc)" --target gpuprof gpuprofd gpuprof_agent >&2
  install -D -t "$release/bin" "$release"/source/build/bin/{gpuprof,gpuprofd}
  install -D -t "$release/lib" "$release/source/build/lib/libgpuprof_agent.so"
  rm -r "$release/source"
  touch "$release/installed"
}
