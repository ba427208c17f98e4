// Between two ranks a small collective is one message each way, which the library sends as it is posted.
// There is nothing for an engine to hide. This is inlined into each MPI function, so that such a call passes
// through in a few nanoseconds.
#pragma once

#include <algorithm>
#include <climits>
#include <utility>

#include "mpi/describe.hpp"

namespace sidelane::mpi {

// Both ranks know the size of all that passes between them, in the v and w forms too. A bad argument counts
// as no bytes, and the library reports it.
[[gnu::always_inline]] inline std::int64_t largest_message(core::Pattern pattern, const Arguments& arguments,
                                                           const core::Topology& team, const auto& size_of) {
  const auto bytes = [&](const BufferArguments& buffer, int block) __attribute__((always_inline)) {
    const std::int64_t count = buffer.counts ? buffer.counts[block] : buffer.count;
    MPI_Datatype type = buffer.types != nullptr ? buffer.types[block] : buffer.type;
    return count <= 0 || is_null(type) ? 0 : std::min<std::int64_t>(count, INT_MAX) * size_of(type);
  };
  const int peer = team.size() - 1 - team.rank;  // or the only rank
  const bool is_root = team.rank == arguments.root;
  switch (pattern) {
    case core::Pattern::barrier: return 0;
    case core::Pattern::gather: return bytes(is_root ? arguments.receive : arguments.send, peer);
    case core::Pattern::scatter: return bytes(is_root ? arguments.send : arguments.receive, peer);
    case core::Pattern::alltoall:
      return std::max(bytes(arguments.receive, peer),
                      arguments.send.data == MPI_IN_PLACE ? 0 : bytes(arguments.send, peer));
    default: return std::max(bytes(arguments.receive, team.rank), bytes(arguments.receive, peer));
  }
}

// `size_of` gives a datatype's size, or INT_MAX if that is less.
[[gnu::always_inline]] inline bool is_small_call(core::Collective collective, const Arguments& arguments,
                                                 const core::Topology& team, const auto& size_of) {
  const core::CollectiveTraits& kind = traits(collective);
  if (team.size() > 2 || kind.on_neighbors()) return false;
  // About the libraries' lowest eager limits.
  const std::uint64_t limit = team.hosts->count() == 1 ? 4 * core::KiB : 8 * core::KiB;
  return std::cmp_less(largest_message(kind.pattern, arguments, team, size_of), limit);
}

}  // namespace sidelane::mpi
