#include "mpi/objects/overlap.hpp"

#include <limits>

namespace sidelane::mpi {
namespace {

using core::Layout;

constexpr std::size_t most_runs = 4096;  // beside one for each block

// The lowest address, and the one past the highest.
std::pair<std::int64_t, std::int64_t> bounds_of(std::span<const TypedBlock> blocks) {
  std::pair bounds(std::numeric_limits<std::int64_t>::max(), std::numeric_limits<std::int64_t>::min());
  for (const TypedBlock& block : blocks) {
    const std::int64_t first = block.address + block.type->true_lb;
    const std::int64_t last = first + (block.count - 1) * block.type->extent;
    bounds = {std::min({bounds.first, first, last}),
              std::max(bounds.second, std::max(first, last) + block.type->true_extent)};
  }
  return bounds;
}

bool intersect(std::span<const Layout::Run> a, std::span<const Layout::Run> b) {
  while (!a.empty() && !b.empty()) {
    if (b[0].at < a[0].at) std::swap(a, b);
    if (static_cast<std::uint64_t>(b[0].at - a[0].at) < a[0].bytes) return true;
    a = a.subspan(1);
  }
  return false;
}

bool is_tolerated(const Layout& send, const Layout& receive, const core::Shape& shape,
                  const core::Topology& team) {
  const core::CollectiveTraits& kind = traits(shape.collective);
  if (team.size() == 1) return true;
  // Blocks that the call never touches.
  if (kind.pattern == core::Pattern::exscan) return team.rank == 0;
  if (kind.on_neighbors()) {
    const auto has_null = [](const std::vector<int>& ranks) {
      return std::count(ranks.begin(), ranks.end(), core::Neighbors::nobody) > 0;
    };
    return has_null(team.neighbors->sources) || has_null(team.neighbors->destinations);
  }
  // Programs from before MPI_IN_PLACE name the rank's own block twice.
  if (kind.pattern == core::Pattern::scatter)
    return send.locate(shape.send.offset(team.rank), 1) == receive.locate(0, 1);
  const bool gathers = kind.pattern == core::Pattern::gather || kind.pattern == core::Pattern::allgather;
  return gathers && receive.locate(shape.receive.offset(team.rank), 1) == send.locate(0, 1);
}

}  // namespace

bool OverlapCheck::Pieces::list(std::span<const TypedBlock> blocks) {
  if (std::any_of(blocks.begin(), blocks.end(), [](const TypedBlock& block) { return !block.type->layout; }))
    return false;
  layout.clear();
  runs.clear();
  lay_out(blocks, layout);
  if (!layout.list_runs(runs, most_runs + blocks.size())) return false;
  const auto is_lower = [](const Layout::Run& a, const Layout::Run& b) { return a.at < b.at; };
  if (!std::is_sorted(runs.begin(), runs.end(), is_lower)) std::sort(runs.begin(), runs.end(), is_lower);
  return true;
}

bool OverlapCheck::operator()(std::span<const TypedBlock> send, std::span<const TypedBlock> receive,
                              const core::Shape& shape, const core::Topology& team) {
  const auto [send_begin, send_end] = bounds_of(send);
  const auto [receive_begin, receive_end] = bounds_of(receive);
  if (send_end <= receive_begin || receive_end <= send_begin) return false;
  if (!sent_.list(send) || !received_.list(receive)) return true;
  if (!intersect(sent_.runs, received_.runs)) return false;
  if (is_tolerated(sent_.layout, received_.layout, shape, team)) return true;
  throw MpiError(MPI_ERR_BUFFER, "sendbuf and recvbuf {}; give each its own memory, or use MPI_IN_PLACE",
                 send_begin == receive_begin ? "are the same" : "overlap");
}

}  // namespace sidelane::mpi
