// Finds the providers and networks that join all hosts. One rank proposes its own, and every rank answers in
// a few bits, so that no rank needs the others' lists.
#pragma once

#include <cstdint>
#include <optional>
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

// In place of a provider: an IP interface of the kernel's, which carries only liveness probes.
inline constexpr std::string_view kernel_ip = "ip";

// Lower is better: RDMA, then TCP. Negative for providers that are of no use between hosts.
int preference(std::string_view provider);

// Whether a provider is what the user named: "tcp" names "tcp" and "tcp;ofi_rxm".
bool provider_matches(std::string_view provider, std::string_view wanted);

std::string serialize(std::span<const Candidate> candidates);
std::vector<Candidate> parse_candidates(std::string_view text);

// One candidate for each provider and network, the best first, and no more than an Answer has bits.
std::vector<Candidate> propose(std::vector<Candidate> own);

// The first of `own` with that provider and network.
std::optional<std::size_t> find_alike(const Candidate& proposed, std::span<const Candidate> own);

// A bit for each entry of the proposal.
struct Answer {
  static Answer to(std::span<const Candidate> proposal, std::span<const Candidate> own,
                   bool is_proposers_host);
  void merge(const Answer& other);

  std::uint32_t has_network = ~0U;   // all ranks
  std::uint32_t has_provider = ~0U;  // all ranks, on some network other than loopback
  std::uint32_t has_address = 0;     // another host has the same address, as happens with docker0
};

struct Choice {
  std::size_t entry = 0;             // of the proposal
  bool is_routed = false;            // the hosts are on different networks
  std::optional<std::size_t> index;  // of this rank's candidate
};

// The best first. From all ranks' merged answers, each rank gets the same entries.
std::vector<Choice> list_choices(std::span<const Candidate> proposal, const Answer& all,
                                 std::span<const Candidate> own);

[[noreturn]] void fail_for_lack_of_a_provider();

// The index of `rank`'s candidate for the best choice, where one process has all the lists.
std::size_t choose_candidate(std::span<const std::vector<Candidate>> all, std::span<const int> host_of,
                             int rank);

}  // namespace sidelane::core
