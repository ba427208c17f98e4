#include "mpi/profile/link_speeds.hpp"

#include <map>
#include <numeric>

namespace sidelane::mpi {
namespace {

constexpr int measuring_tag = 1;  // polls probe for tag 0
constexpr int large_bytes = 2 * core::MiB;

struct Partners {
  int to;
  int from;
};

Partners partners_in(std::span<const int> ring, int rank, std::size_t step) {
  const std::size_t place = std::find(ring.begin(), ring.end(), rank) - ring.begin();
  return {ring[(place + step) % ring.size()], ring[(place + ring.size() - step) % ring.size()]};
}

// The first exchange connects, and brings the ranks into step.
double least_time(MPI_Comm comm, Partners partners, int bytes, int exchanges) {
  const core::Mapping memory(2 * static_cast<std::size_t>(bytes));
  std::fill_n(memory.data(), memory.size(), std::byte{1});
  core::Clock::duration least = core::Clock::duration::max();
  for (int i = 0; i <= exchanges; ++i) {
    const core::Clock::time_point began = core::Clock::now();
    check(LIBRARY(MPI_Sendrecv)(memory.data(), bytes, MPI_BYTE, partners.to, measuring_tag,
                                memory.data() + bytes, bytes, MPI_BYTE, partners.from, measuring_tag, comm,
                                MPI_STATUS_IGNORE),
          "exchange messages for the report");
    if (i > 0) least = std::min(least, core::Clock::now() - began);
  }
  return core::seconds(least);
}

// The median over the ranks that `count`.
LinkSpeed measure(const core::Bootstrap& bootstrap, MPI_Comm comm, Partners partners, bool counts) {
  const LinkSpeed own{least_time(comm, partners, 8, 4),
                      least_time(comm, partners, large_bytes, 2) / large_bytes};
  std::vector<LinkSpeed> all = bootstrap.gather(counts ? own : LinkSpeed());
  std::erase_if(all, [](const LinkSpeed& speed) { return speed.seconds_per_byte == 0; });
  if (all.empty()) return own;
  const auto median = [&](double LinkSpeed::*field) {
    const auto middle = all.begin() + (std::ssize(all) - 1) / 2;
    std::nth_element(all.begin(), middle, all.end(),
                     [&](const LinkSpeed& a, const LinkSpeed& b) { return a.*field < b.*field; });
    return (*middle).*field;
  };
  return {median(&LinkSpeed::latency), median(&LinkSpeed::seconds_per_byte)};
}

}  // namespace

LinkSpeeds::LinkSpeeds(const core::Bootstrap& bootstrap, const core::HostMap& where, MPI_Comm own_comm)
    : within_host(measure(bootstrap, own_comm, partners_in(where.members, bootstrap.rank(), 1),
                          where.members.size() > 1)),
      has_several_hosts(where.members.size() < where.host_of.size()) {
  if (!has_several_hosts) return;
  std::vector<int> by_host(where.host_of.size());
  std::iota(by_host.begin(), by_host.end(), 0);
  std::stable_sort(by_host.begin(), by_host.end(),
                   [&](int a, int b) { return where.host_of[a] < where.host_of[b]; });
  const std::size_t on_first_host = std::count(where.host_of.begin(), where.host_of.end(), 0);
  const Partners partners = partners_in(by_host, bootstrap.rank(), on_first_host);
  between_hosts =
      measure(bootstrap, own_comm, partners, where.host_of[partners.from] != where.host_of[bootstrap.rank()]);
}

}  // namespace sidelane::mpi
