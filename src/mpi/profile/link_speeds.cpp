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
      has_several_hosts(where.hosts.count() > 1) {
  if (!has_several_hosts) return;
  const core::Hosts& hosts = where.hosts;
  std::vector<int> by_host;
  for (int host = 0; host < hosts.count(); ++host)
    by_host.insert(by_host.end(), hosts.members(host).begin(), hosts.members(host).end());
  const Partners partners = partners_in(by_host, bootstrap.rank(), hosts.members(0).size());
  between_hosts =
      measure(bootstrap, own_comm, partners, hosts.of(partners.from) != hosts.of(bootstrap.rank()));
}

}  // namespace sidelane::mpi
