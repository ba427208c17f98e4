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
    python3-mpi4py python3-numpy jq)
  lint_packages=(clang-format clang-tidy shellcheck flake8 git)
}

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

# Arguments are CMake's.
configure_and_build() {
  local generator=(-G Ninja)
  [[ -f $build/CMakeCache.txt ]] && generator=()
  cmake -S "$root" -B "$build" "${generator[@]}" "$@" >/dev/null
  cmake --build "$build" --parallel "$(nproc)"
}
