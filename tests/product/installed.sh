# shellcheck shell=bash
# For tests of an installation: puts the build in $1 into a prefix, moves that, and sets the search paths to it.

# shellcheck source=tests/expect.sh
source "$(dirname "${BASH_SOURCE[0]}")/../expect.sh"
cmake --install "$1" --prefix "$work/first" >/dev/null
prefix=$work/moved
mv "$work/first" "$prefix"
PKG_CONFIG_PATH=$(dirname "$(find "$prefix" -name sidelane.pc)")
export PKG_CONFIG_PATH CMAKE_PREFIX_PATH=$prefix PATH=$prefix/bin:$PATH
cd "$work" || exit

# Arguments: a pkg-config name and a C file, which becomes ./program.
compile() {
  local flags
  read -ra flags < <(pkg-config --cflags --libs "$1")
  cc -Wall -Wextra -Werror "$2" "${flags[@]}" -o program
}
