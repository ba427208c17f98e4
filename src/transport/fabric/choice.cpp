#include "transport/fabric/choice.hpp"

#include <algorithm>
#include <array>

#include "base/error.hpp"
#include "base/text.hpp"

namespace sidelane::core {
namespace {

// "net" became "tcp" in libfabric 1.18; before that, "tcp" needs rxm and more memory.
constexpr auto providers =
    std::to_array<std::string_view>({"cxi", "efa", "opx", "psm2", "verbs;ofi_rxm", "psm3", "tcp", "net",
                                     "tcp;ofi_rxm", "net;ofi_rxm", "sockets"});
constexpr int first_over_tcp = 6;

constexpr std::size_t most_proposed = 32;
constexpr std::ptrdiff_t most_of_one_provider = 12;

bool has_bit(std::uint32_t bits, std::size_t entry) { return (bits >> entry & 1U) != 0; }

std::optional<std::size_t> find_candidate(std::span<const Candidate> own, const auto& fits) {
  const auto found = std::find_if(own.begin(), own.end(), fits);
  return found == own.end() ? std::nullopt : std::optional<std::size_t>(found - own.begin());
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

std::optional<std::size_t> find_alike(const Candidate& proposed, std::span<const Candidate> own) {
  return find_candidate(own, [&](const Candidate& c) {
    return c.provider == proposed.provider && c.network == proposed.network;
  });
}

std::vector<Candidate> propose(std::vector<Candidate> own) {
  // Loopback comes first, because it joins all only on one host, and is then the least exposed way.
  std::stable_sort(own.begin(), own.end(), [](const Candidate& a, const Candidate& b) {
    return std::pair(preference(a.provider), !a.loopback) < std::pair(preference(b.provider), !b.loopback);
  });
  std::vector<Candidate> proposal;
  for (const Candidate& candidate : own) {
    const auto has_provider = [&](const Candidate& c) { return c.provider == candidate.provider; };
    if (proposal.size() < most_proposed && !find_alike(candidate, proposal) &&
        std::count_if(proposal.begin(), proposal.end(), has_provider) < most_of_one_provider)
      proposal.push_back(candidate);
  }
  return proposal;
}

Answer Answer::to(std::span<const Candidate> proposal, std::span<const Candidate> own,
                  bool is_proposers_host) {
  Answer answer{0, 0, 0};
  for (std::size_t entry = 0; entry < std::min(proposal.size(), most_proposed); ++entry) {
    const Candidate& proposed = proposal[entry];
    const std::uint32_t bit = 1U << entry;
    if (find_alike(proposed, own)) answer.has_network |= bit;
    for (const Candidate& candidate : own) {
      if (candidate.provider == proposed.provider && !candidate.loopback) answer.has_provider |= bit;
      if (!is_proposers_host && !candidate.address.empty() && candidate.address == proposed.address)
        answer.has_address |= bit;
    }
  }
  return answer;
}

void Answer::merge(const Answer& other) {
  has_network &= other.has_network;
  has_provider &= other.has_provider;
  has_address |= other.has_address;
}

std::vector<Choice> list_choices(std::span<const Candidate> proposal, const Answer& all,
                                 std::span<const Candidate> own) {
  proposal = proposal.first(std::min(proposal.size(), most_proposed));
  std::vector<Choice> choices;
  std::vector<std::string_view> ambiguous;
  for (std::size_t entry = 0; entry < proposal.size(); ++entry) {
    if (has_bit(all.has_address, entry)) {
      ambiguous.emplace_back(proposal[entry].address);
    } else if (has_bit(all.has_network, entry)) {
      choices.push_back({entry, false, find_alike(proposal[entry], own)});
    }
  }
  for (std::size_t entry = 0; entry < proposal.size(); ++entry) {
    const std::string& provider = proposal[entry].provider;
    const auto has_provider = [&](const Choice& choice) {
      return proposal[choice.entry].provider == provider;
    };
    if (!has_bit(all.has_provider, entry) || has_bit(all.has_address, entry) ||
        std::any_of(choices.begin(), choices.end(), has_provider))
      continue;
    choices.push_back({entry, true, find_candidate(own, [&](const Candidate& c) {
                         return c.provider == provider && !c.loopback &&
                                std::find(ambiguous.begin(), ambiguous.end(), c.address) == ambiguous.end();
                       })});
  }
  return choices;
}

void fail_for_lack_of_a_provider() {
  fail(SIDELANE_UNAVAILABLE,
       "no libfabric provider joins all hosts; check SIDELANE_PROVIDER and SIDELANE_INTERFACE against "
       "fi_info");
}

std::size_t choose_candidate(std::span<const std::vector<Candidate>> all, std::span<const int> host_of,
                             int rank) {
  const std::vector<Candidate> proposal = propose(all[0]);
  Answer merged;
  for (std::size_t other = 0; other < all.size(); ++other)
    merged.merge(Answer::to(proposal, all[other], host_of[other] == host_of[0]));
  const std::vector<Choice> choices = list_choices(proposal, merged, all[rank]);
  if (choices.empty() || !choices[0].index) fail_for_lack_of_a_provider();
  return *choices[0].index;
}

}  // namespace sidelane::core
