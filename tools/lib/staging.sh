# shellcheck shell=bash
# shellcheck disable=SC2154 # setup.sh sets root and cache, and tools/package cpu, build and sysroot.
# Makes the installed tree that tools/package packs.

# refuse_newer_symbols FILE VERSION..., such as GLIBC_2.35.
refuse_newer_symbols() {
  local newest needed
  for newest in "${@:2}"; do
    needed=$({ echo "$newest" && objdump -p "$1"; } | grep -oE "\b${newest%_*}_[0-9.]+$" | sort -V | tail -n 1)
    [[ $needed == "$newest" ]] || die "${1##*/} needs $needed, and the limit is $newest; package on Debian 12"
  done
}

query_packages() { dpkg-query --admindir="$sysroot/var/lib/dpkg" "$@"; }

# add_notices TREE DEBIAN_PACKAGE... The libraries' licences ask that their notices travel with them.
# shellcheck disable=SC2016 # dpkg-query expands the format.
add_notices() {
  local folder=$1/share/doc/gpuprof/licenses package
  for package in "${@:2}"; do
    install -D -m 644 "$sysroot/usr/share/doc/$package/copyright" "$folder/$package"
    query_packages -W -f '${Package}: ${source:Package} ${source:Version}\n' "$package" >>"$folder/SOURCES"
  done
  sort -u -o "$folder/SOURCES"{,}
}

# The agent lives in other people's containers. Debian's libstdc++.a needs a newer glibc, so it takes
# another compiler too. Headers that the sysroot lacks, such as nghttp2's, are still Debian's.
build_portable_agent() {
  local compiler=$cache/glibc-2.28/bin/$cpu-conda-linux-gnu configure=configure
  [[ $cpu == x86_64 ]] || compiler=$cache/$cpu/${compiler#"$cache/"}
  [[ -z $sysroot ]] || configure=configure_aarch64
  say "Building the agent for glibc 2.28"
  "$configure" "$build/portable" -DCMAKE_C_COMPILER="$compiler-gcc" -DCMAKE_CXX_COMPILER="$compiler-g++" \
    -DCMAKE_SYSROOT= -DCMAKE_CXX_FLAGS="-idirafter $sysroot/usr/include" -DCMAKE_LIBRARY_ARCHITECTURE="$cpu-linux-gnu"
  cmake --build "$build/portable" --parallel "$(nproc)" --target gpuprof_agent >&2
}

# stage_installation TREE
stage_installation() {
  local agent=$1/lib/gpuprof/libgpuprof_agent.so
  build_portable_agent
  cmake --install "$build" --strip --prefix "$1" >/dev/null
  [[ -e $agent ]] || die "the build is configured for other install folders; remove $build/CMakeCache.txt"
  install -s --strip-program="$cpu-linux-gnu-strip" -m 644 "$build/portable/lib/libgpuprof_agent.so" "$agent"
  patchelf --remove-rpath "$agent"
  refuse_newer_symbols "$agent" GLIBC_2.28
  /usr/bin/python3 "$root/tools/generate/man_pages.py" "$root/build/bin" "$1/share/man"
  add_notices "$1" libabsl-dev libbpf-dev libcli11-dev libevent-dev libfmt-dev libgrpc++-dev libiberty-dev \
    libnghttp2-dev libprotobuf-dev libprotozero-dev libre2-dev libspdlog-dev libstdc++6 libtomlplusplus-dev \
    nlohmann-json3-dev
}

# Every system has these, and glibc's must match its loader.
is_system_library() { [[ ${1##*/} =~ ^(ld-linux.*|lib(c|m|dl|rt|pthread|resolv|stdc\+\+|gcc_s))\.so ]]; }

# libraries_of FILE... prints the libraries that they load, less the system's. ldd would have to run them.
libraries_of() {
  local name
  for name in $(objdump -p "$@" | awk '$1 == "NEEDED" { print $2 }' | sort -u); do
    ! is_system_library "$name" || continue
    [[ -e $sysroot/usr/lib/$cpu-linux-gnu/$name ]] || die "$name is not among Debian's libraries"
    echo "$sysroot/usr/lib/$cpu-linux-gnu/$name"
    libraries_of "$sysroot/usr/lib/$cpu-linux-gnu/$name"
  done
}

# add_libraries TREE makes it run on Ubuntu 22.04 and later, with nothing installed.
# It takes an rpath, because `gpuprof run` would pass LD_LIBRARY_PATH on to the job. That is of the old
# kind, which comes before the variable: a job's environment often names another libssl or libprotobuf.
# shellcheck disable=SC2016 # The loader expands $ORIGIN.
add_libraries() {
  local libraries library copies=() patterns=() owners file
  libraries=$(libraries_of "$1"/bin/* | sort -u)
  for library in $libraries; do
    copies+=("$1/lib/gpuprof/${library##*/}")
    install -m 644 "$library" "${copies[-1]}"
    patchelf --force-rpath --set-rpath '$ORIGIN' "${copies[-1]}"
    # dpkg knows a file by only one of /lib and /usr/lib.
    patterns+=("*/$cpu-linux-gnu/${library##*/}")
  done
  mapfile -t owners < <(query_packages -S "${patterns[@]}" | sed 's/:.*//' | sort -u)
  add_notices "$1" "${owners[@]}"
  cp -rL /usr/share/common-licenses "$1/share/doc/gpuprof/licenses"

  for file in "$1"/bin/*; do patchelf --force-rpath --set-rpath '$ORIGIN/../lib/gpuprof' "$file"; done
  for file in "$1"/bin/* "${copies[@]}"; do
    refuse_newer_symbols "$file" GLIBC_2.35 GLIBCXX_3.4.30 CXXABI_1.3.13 GCC_12.0.0
  done
}
