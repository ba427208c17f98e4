# shellcheck shell=bash
# Shared by the scripts: Debian packages, and building.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
build=${BUILD_DIR:-$root/build}

# shellcheck disable=SC2034 # Each script picks what it needs.
{
  build_packages=(g++ cmake ninja-build pkg-config libfmt-dev libhwloc-dev libhwy-dev libfabric-dev libcli11-dev
    nlohmann-json3-dev libsodium-dev libflatbuffers-dev flatbuffers-compiler libopenmpi-dev openmpi-bin
    libmpich-dev mpich iproute2)
  test_packages=(libgtest-dev libgmock-dev librapidcheck-dev gfortran libfftw3-mpi-dev libpetsc-real-dev
    python3-mpi4py python3-numpy jq eztrace otf2-tools groff-base make)
  lint_packages=(clang-format clang-tidy shellcheck flake8 mypy git)
  sanitizer_packages=(clang libclang-rt-dev)
  soft_roce_packages=(qemu-system-x86 busybox-static cpio kmod iproute2 ibverbs-providers)
  arm64_packages=(cmake ninja-build pkg-config flatbuffers-compiler g++-aarch64-linux-gnu qemu-user)
  packaging_packages=(clang dpkg-dev file git)
}

# nproc would obey OpenMP's settings.
core_count() { env -u OMP_NUM_THREADS -u OMP_THREAD_LIMIT nproc; }

# Installs those of the named packages that are missing. Only this needs root.
install_missing() {
  local package missing=() as_root=()
  if ! command -v dpkg-query >/dev/null; then
    echo "This is not Debian; going on in the hope that you have the equivalents of: $*" >&2
    return
  fi
  for package; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  if ((EUID != 0)); then
    command -v sudo >/dev/null || {
      echo "Ask your administrator for: apt-get install ${missing[*]}" >&2
      exit 1
    }
    as_root=(sudo)
  fi
  echo "Installing ${missing[*]}"
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# Unpacks Debian packages of any architecture into a directory, with those of their dependencies that match a
# pattern. It installs nothing and needs no root. Arguments: architecture, directory, pattern, packages.
unpack_packages() {
  local directory=$2 names
  local apt=(apt-get -qq -o "APT::Architecture=$1" -o "APT::Architectures=$1" -o APT::Sandbox::User=root
    -o "Dir::State=$directory/.apt" -o Dir::State::status=/dev/null -o "Dir::Cache=$directory/.apt")
  mkdir -p "$directory/.apt/lists/partial" "$directory/.apt/archives/partial"
  "${apt[@]}" update
  mapfile -t names < <("${apt[@]}" --simulate install --no-install-recommends "${@:4}" | awk '$1 == "Inst" { print $2 }' | grep -E "$3")
  (cd "$directory/.apt" && "${apt[@]}" download "${names[@]}")
  for package in "$directory"/.apt/*.deb; do dpkg -x "$package" "$directory"; done
  rm -rf "$directory/.apt"
}

# Builds the product. Without root, what the machine lacks comes from conda-forge.
build_product() {
  local tools
  if ((EUID == 0)) || sudo -n true 2>/dev/null; then install_missing "${build_packages[@]}"; fi
  if [[ ! -f $build/build.ninja && ! -f $build/Makefile ]] &&
    ! cmake -S "$root" -B "$build" -G Ninja -DBUILD_TESTING=OFF >/dev/null 2>&1; then
    tools=$("$root/scripts/conda-forge")/bin
    "$tools/cmake" --fresh -S "$root" -B "$build" -G Ninja -DBUILD_TESTING=OFF -DCMAKE_MAKE_PROGRAM="$tools/ninja" \
      --toolchain "$root/cmake/conda-forge.cmake" >/dev/null
  fi
  "$(cached CMAKE_COMMAND)" --build "$build" --parallel "$(core_count)"
}

# Prints a variable of the build's.
cached() { sed -n "s/^$1:[A-Z]*=//p" "$build/CMakeCache.txt"; }

# Arguments are CMake's.
configure_and_build() {
  local generator=(-G Ninja)
  [[ -f $build/CMakeCache.txt ]] && generator=()
  cmake -S "$root" -B "$build" "${generator[@]}" "$@" >/dev/null
  cmake --build "$build" --parallel "$(core_count)"
}
