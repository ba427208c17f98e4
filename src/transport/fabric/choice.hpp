// Picks, from what every rank has, one provider for the job and an interface for each rank.
#pragma once

#include <span>
#include <string>
#include <vector>

namespace sidelane::core {

struct Candidate {
  std::string provider;   // "verbs;ofi_rxm"
  std::string network;    // "10.0.0.0/24"
  std::string interface;  // "mlx5_0"
  std::string address;    // empty unless it is an IP address
  bool loopback = false;

  [[nodiscard]] bool is_rdma() const;
};

// Lower is better: RDMA, then TCP. Negative for providers that are of no use between hosts.
int preference(std::string_view provider);

// Whether a provider is what the user named: "tcp" names "tcp" and "tcp;ofi_rxm".
bool provider_matches(std::string_view provider, std::string_view wanted);

std::string serialize(std::span<const Candidate> candidates);
std::vector<Candidate> parse_candidates(std::string_view text);

// The index of `rank`'s candidate. Every rank reaches the same provider, or the same error.
std::size_t choose_candidate(std::span<const std::vector<Candidate>> all, std::span<const int> host_of,
                             int rank);

}  // namespace sidelane::core
