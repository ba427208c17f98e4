#include "transport/fabric/choice.hpp"

#include <algorithm>
#include <array>
#include <unordered_map>

#include "base/error.hpp"
#include "base/text.hpp"

namespace sidelane::core {
namespace {

// "net" became "tcp" in libfabric 1.18; before that, "tcp" needs rxm and more memory.
constexpr auto providers =
    std::to_array<std::string_view>({"cxi", "efa", "opx", "psm2", "verbs;ofi_rxm", "psm3", "tcp", "net",
                                     "tcp;ofi_rxm", "net;ofi_rxm", "sockets"});
constexpr int first_over_tcp = 6;

// Whether every rank has the provider on that network, with no address on two hosts (as docker0's is).
bool joins_all(const Candidate& wanted, std::span<const std::vector<Candidate>> all,
               std::span<const int> host_of) {
  std::unordered_map<std::string_view, int> owners;
  for (std::size_t rank = 0; rank < all.size(); ++rank) {
    const auto found = std::find_if(all[rank].begin(), all[rank].end(), [&](const Candidate& candidate) {
      return candidate.provider == wanted.provider && candidate.network == wanted.network;
    });
    if (found == all[rank].end()) return false;
    if (!found->address.empty() &&
        owners.try_emplace(found->address, host_of[rank]).first->second != host_of[rank])
      return false;
  }
  return true;
}

// For hosts on different subnets: the first interface whose address no other host has too.
std::size_t first_routable(std::string_view provider, std::span<const std::vector<Candidate>> all,
                           const std::unordered_map<std::string_view, int>& owners, std::size_t rank) {
  const auto found = std::find_if(all[rank].begin(), all[rank].end(), [&](const Candidate& candidate) {
    return candidate.provider == provider && !candidate.loopback &&
           (candidate.address.empty() || owners.at(candidate.address) >= 0);
  });
  return static_cast<std::size_t>(found - all[rank].begin());
}

// Each address's host, or -1 if several have it.
std::unordered_map<std::string_view, int> address_owners(std::span<const std::vector<Candidate>> all,
                                                         std::span<const int> host_of) {
  std::unordered_map<std::string_view, int> owners;
  for (std::size_t rank = 0; rank < all.size(); ++rank) {
    for (const Candidate& candidate : all[rank]) {
      int& owner = owners.try_emplace(candidate.address, host_of[rank]).first->second;
      if (owner != host_of[rank]) owner = -1;
    }
  }
  return owners;
}

}  // namespace

int preference(std::string_view provider) {
  const auto* found = std::find(providers.begin(), providers.end(), provider);
  return found == providers.end() ? -1 : static_cast<int>(found - providers.begin());
}

bool Candidate::is_rdma() const { return preference(provider) < first_over_tcp; }

bool provider_matches(std::string_view provider, std::string_view wanted) {
  return provider == wanted || provider.substr(0, provider.find(';')) == wanted;
}

std::string serialize(std::span<const Candidate> candidates) {
  std::string text;
  for (const Candidate& c : candidates) {  // the prefix keeps an empty field from vanishing
    text +=
        fmt::format("={}\t={}\t={}\t={}\t{}\n", c.provider, c.network, c.interface, c.address, c.loopback);
  }
  return text;
}

std::vector<Candidate> parse_candidates(std::string_view text) {
  std::vector<Candidate> candidates;
  for (const std::string_view line : split(text, "\n")) {
    const auto fields = split(line, "\t");
    if (fields.size() != 5) reject("a list of network devices is malformed");
    const auto field = [&](std::size_t i) { return std::string(fields[i].substr(1)); };
    candidates.push_back({field(0), field(1), field(2), field(3), fields.at(4) == "true"});
  }
  return candidates;
}

std::size_t choose_candidate(std::span<const std::vector<Candidate>> all, std::span<const int> host_of,
                             int rank) {
  // Loopback comes first, because it joins all only on one host, and is then the least exposed way.
  std::vector<Candidate> order = all[0];
  std::stable_sort(order.begin(), order.end(), [](const Candidate& a, const Candidate& b) {
    return std::pair(preference(a.provider), !a.loopback) < std::pair(preference(b.provider), !b.loopback);
  });
  const std::vector<Candidate>& mine = all[rank];
  for (const Candidate& wanted : order) {
    if (!joins_all(wanted, all, host_of)) continue;
    const auto same = [&](const Candidate& c) {
      return c.provider == wanted.provider && c.network == wanted.network;
    };
    return static_cast<std::size_t>(std::find_if(mine.begin(), mine.end(), same) - mine.begin());
  }

  const auto owners = address_owners(all, host_of);
  for (const Candidate& wanted : order) {
    std::size_t other = 0;
    while (other < all.size() && first_routable(wanted.provider, all, owners, other) < all[other].size())
      ++other;
    if (other == all.size()) return first_routable(wanted.provider, all, owners, rank);
  }
  fail(SIDELANE_UNAVAILABLE,
       "no libfabric provider joins all hosts; check SIDELANE_PROVIDER and SIDELANE_INTERFACE against "
       "fi_info");
}

}  // namespace sidelane::core
