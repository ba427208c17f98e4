# shellcheck shell=bash
# For the shell tests: a directory to work in, and assertions.

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_rmaps_base_oversubscribe=1 \
  PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe OMPI_MCA_mpi_yield_when_idle=1

# For a job of several ranks, whose status may be that of one that the launcher killed.
fails() { ! "$@"; }

# Arguments: an exit status, a pattern for the output, and a command.
expect() {
  local status=0 output
  output=$("${@:3}" 2>&1) || status=$?
  if ((status != $1)) || ! grep -qE -- "$2" <<<"$output"; then
    printf 'FAILED: %s\nwanted status %s and /%s/, got status %s and:\n%s\n' "${*:3}" "$1" "$2" "$status" "$output"
    exit 1
  fi
}
