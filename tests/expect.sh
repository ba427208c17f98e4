# shellcheck shell=bash
# For the shell tests: a directory to work in, and assertions.

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_rmaps_base_oversubscribe=1 \
  PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe OMPI_MCA_mpi_yield_when_idle=1
record_status=$(realpath "$(dirname "${BASH_SOURCE[0]}")/record-status")

# Arguments: an exit status, a pattern for the output, and a command.
expect() {
  local status=0 output
  output=$("${@:3}" 2>&1) || status=$?
  if ((status != $1)) || ! grep -qE -- "$2" <<<"$output"; then
    printf 'FAILED: %s\nwanted status %s and /%s/, got status %s and:\n%s\n' "${*:3}" "$1" "$2" "$status" "$output"
    exit 1
  fi
}

# Prints on one line the statuses that record-status left in a directory.
statuses_in() { find "$1" -name 'rank.*' -exec cat {} + | sort -n | xargs; }

# Arguments: a directory of record-status, a number of ranks, and the status with which each must have ended.
all_ended_with() {
  [[ $(statuses_in "$1") =~ ^$3( $3){$(($2 - 1))}$ ]] && return
  echo "FAILED: wanted status $3 from each of $2 ranks, got: $(statuses_in "$1")"
  exit 1
}

# Arguments: the exit status of every rank, a pattern for the output, a launcher, a number of ranks, and a command.
fails() {
  local directory
  directory=$(mktemp -dp "$work")
  "$3" -n "$4" "$record_status" "$directory" "${@:4}" >"$directory/output" 2>&1 || true
  expect 0 "$2" cat "$directory/output"
  all_ended_with "$directory" "$4" "$1"
}
