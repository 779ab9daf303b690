# shellcheck shell=bash
# shellcheck disable=SC2154 # setup.sh sets root, cache and build_packages.
# Builds and tests for aarch64 on x86-64. Debian's arm64 packages are only unpacked, into $cache/aarch64: installed beside this
# machine's own, some would replace them.

# arm64_apt apt-get|apt-cache ARGUMENT... sees this machine's sources, with lists of its own and nothing installed.
arm64_apt() {
  local state=$cache/aarch64/apt
  mkdir -p "$state"/{lists,archives}/partial
  touch "$state/status"
  "$1" -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o Dir::State="$state" -o Dir::Cache="$state" \
    -o Dir::State::status="$state/status" -o Dir::Log="$state" -o APT::Sandbox::User="$(id -un)" "${@:2}"
}

# unpack_arm64 NAME PACKAGE... makes $cache/aarch64/NAME of the packages and all that they depend on.
# dpkg-query --admindir answers for it.
unpack_arm64() {
  local folder=$cache/aarch64/$1 archives=$cache/aarch64/apt/archives deb link
  local database=$folder/var/lib/dpkg
  [[ $(cat "$folder/packages.txt" 2>/dev/null) != "${*:2}" ]] || return 0
  say "Unpacking Debian's arm64 packages into $folder"
  arm64_apt apt-get update -qq
  arm64_apt apt-get clean
  arm64_apt apt-get install -qq -y --download-only --no-install-recommends "${@:2}" >/dev/null
  rm -rf "$folder"
  mkdir -p "$database/info" "$folder"/usr/{bin,lib,sbin}
  ln -s usr/{bin,lib,sbin} "$folder"
  for deb in "$archives"/*.deb; do
    dpkg-deb --fsys-tarfile "$deb" | tar -xv --keep-directory-symlink -C "$folder" | sed -n 's|^\.\(/.\)|\1|p' \
      >"$database/info/$(dpkg-deb --field "$deb" Package).list"
    dpkg-deb --field "$deb" Package Source Version Architecture Maintainer Description
    printf 'Status: install ok installed\n\n'
  done >"$database/status"
  arm64_apt apt-get clean
  # An absolute link would lead to this machine's own file.
  find "$folder" -type l -lname '/*' | while read -r link; do ln -sfnr "$folder$(readlink "$link")" "$link"; done
  echo "${*:2}" >"$folder/packages.txt"
}

# configure_aarch64 DIRECTORY CMAKE_OPTION...
configure_aarch64() {
  local package libraries=(catch2)
  for package in "${build_packages[@]}"; do [[ $package != *-dev ]] || libraries+=("$package"); done
  install_packages g++-aarch64-linux-gnu
  unpack_arm64 sysroot "${libraries[@]}"
  configure "$1" --toolchain "$root/cmake/aarch64.cmake" -D{GPUPROF,CMAKE}_SYSROOT="$cache/aarch64/sysroot" \
    -DCMAKE_C_COMPILER=/usr/bin/aarch64-linux-gnu-gcc -DCMAKE_CXX_COMPILER=/usr/bin/aarch64-linux-gnu-g++ "${@:2}"
}

# Makes the rest of $cache/aarch64, from which tests/e2e/aarch64 puts together a machine for QEMU.
install_aarch64_machine() {
  local folder=$cache/aarch64 requirements=$root/tools/requirements/torch-aarch64.txt
  install_packages cpio qemu-system-arm
  # It has none of gpuprof's libraries, so the bundle must bring them.
  unpack_arm64 guest coreutils dash gcc libc6-dev mount python3-dev python3-pytest python3-pytest-timeout python3-yaml \
    python3-zstandard util-linux
  /usr/bin/python3 -m compileall -qq -s "$folder/guest" -p / "$folder"/guest/usr/lib/python3* || true
  install_conda aarch64/conda-3.14 --platform linux-aarch64 'python=3.14.*=*_cp314'
  fetch_kernel "$folder/kernel-4k" linux-image-cloud-arm64 arm64_apt
  fetch_kernel "$folder/kernel-16k" linux-image-6.12-arm64-16k arm64_apt

  cmp -s "$requirements" "$folder/torch/requirements.txt" && return
  install_venv test
  say "Fetching PyTorch for aarch64"
  rm -rf "$folder/torch"
  "$cache/test/bin/pip" install --quiet --platform manylinux_2_28_aarch64 --platform manylinux2014_aarch64 \
    --only-binary :all: --no-deps --target "$folder/torch/lib/python3.11/site-packages" --requirement "$requirements"
  mkdir "$folder/torch/bin"
  ln -s /usr/bin/python3 "$folder/torch/bin/python"
  echo "home = /usr/bin" >"$folder/torch/pyvenv.cfg"
  cp "$requirements" "$folder/torch/requirements.txt"
}

# The programs that the tests load there. tools/package builds gpuprof itself.
build_aarch64_test_programs() {
  configure_aarch64 "$root/build/aarch64" -DGPUPROF_TESTS=ON
  cmake --build "$root/build/aarch64" --parallel "$(nproc)" --target allocations callbacks harm_meter no_unwind_entry \
    registers fakecuda_cupti_13.0 fakecuda_nccl fakecuda_runtime >&2
}
