#include "transport/fabric/start_up.hpp"

#include <algorithm>
#include <set>

#include "base/error.hpp"
#include "base/hash.hpp"
#include "base/host_resources.hpp"
#include "bootstrap/host_map.hpp"
#include "transport/fabric/cards.hpp"
#include "transport/fabric/trial.hpp"

namespace sidelane::core {
namespace {

using namespace std::chrono_literals;
using WriteSignal = FabricTransport::WriteSignal;

constexpr Clock::duration longest_trial = 10s;
// A handshake between containers takes a few tens of microseconds.
constexpr Clock::duration longest_trip_within_kernel = 150us;

class FabricStartUp {
 public:
  FabricStartUp(const Bootstrap& bootstrap, const Settings& settings, const Hosts& stacks, std::uint64_t job,
                int workers)
      : bootstrap_(bootstrap), settings_(settings), stacks_(stacks), job_(job), workers_(workers) {}

  std::vector<std::unique_ptr<FabricTransport>> run();

 private:
  // Each is the same on all ranks.
  enum class Outcome { works, does_not_open, no_messages, no_writes };

  struct Offer {
    Answer answer;
    std::uint32_t moves_to_other_card = 0;  // a bit for each entry of the proposal
    std::uint32_t nearest_cards = 0;        // a hash
    int workers = 1;
  };
  struct Verdict {
    Trial::Failure failure;
    bool needs_tokens;
    bool slept_through_frames;
    bool probe_reaches;
    bool has_no_delay;
    std::uint64_t machine;
  };

  void agree_on_choices();
  Offer make_offer();
  Outcome try_choice(const Choice& choice);
  Outcome try_card(std::optional<std::size_t> card, WriteSignal signal);
  Outcome add_worker(std::optional<std::size_t> card, WriteSignal signal, Share share);
  std::unique_ptr<FabricTransport> open(std::optional<std::size_t> card, WriteSignal signal,
                                        Share share) const;
  Outcome judge(FabricTransport& transport, Trial& trial);
  void share_failure(const std::optional<Error>& own);
  [[nodiscard]] int own_stack() const { return stacks_.of(bootstrap_.rank()); }

  const Bootstrap& bootstrap_;
  const Settings& settings_;
  const Hosts& stacks_;
  std::uint64_t job_;
  int workers_;

  Discovery found_;  // its candidates end with the kernel's interfaces, which have no infos
  std::vector<Candidate> proposal_;
  std::vector<Choice> choices_;
  std::vector<std::vector<std::size_t>> nearest_;  // for each entry of the proposal
  std::uint32_t moves_to_other_card_ = 0;
  std::size_t turn_ = 0;       // among the host's ranks that have the same nearest cards
  std::string probe_address_;  // for a provider without IP addresses
  std::optional<Error> first_failure_;
  std::vector<std::unique_ptr<FabricTransport>> transports_;
};

void FabricStartUp::agree_on_choices() {
  std::optional<Error> failure;
  try {
    found_ = discover(settings_);
    std::vector<Candidate>& own = found_.candidates;
    if (std::any_of(own.begin(), own.end(), [](const Candidate& c) { return c.address.empty(); })) {
      for (Candidate& interface : ip_interfaces()) own.push_back(std::move(interface));
    }
  } catch (const std::exception&) {
    failure = current_error();
  }
  const std::string proposed = bootstrap_.broadcast_text(serialize(propose(found_.candidates)), 0);
  const std::vector<Offer> offers = bootstrap_.gather_or_fail_all([&] {
    if (failure) throw Error(*failure);
    proposal_ = parse_candidates(proposed);
    return make_offer();
  });

  Answer all;
  const std::uint32_t own_cards = offers[bootstrap_.rank()].nearest_cards;
  for (int rank = 0; rank < bootstrap_.size(); ++rank) {
    all.merge(offers[rank].answer);
    workers_ = std::min(workers_, offers[rank].workers);
    moves_to_other_card_ |= offers[rank].moves_to_other_card;
    if (rank < bootstrap_.rank() && offers[rank].nearest_cards == own_cards &&
        stacks_.of(rank) == own_stack())
      ++turn_;
  }
  choices_ = list_choices(proposal_, all, found_.candidates);
  const auto is_ip = [&](const Choice& choice) { return proposal_[choice.entry].provider == kernel_ip; };
  const auto ip = std::find_if(choices_.begin(), choices_.end(), is_ip);
  if (ip != choices_.end() && ip->index) probe_address_ = found_.candidates[*ip->index].address;
  std::erase_if(choices_, is_ip);
}

FabricStartUp::Offer FabricStartUp::make_offer() {
  Offer offer{Answer::to(proposal_, found_.candidates, own_stack() == 0)};
  offer.workers = std::min(workers_, bootstrap_.size());
  nearest_.resize(proposal_.size());
  for (std::size_t entry = 0; entry < proposal_.size(); ++entry) {
    const std::optional<std::size_t> first = find_alike(proposal_[entry], found_.candidates);
    if (!first || *first >= found_.infos.size()) continue;
    nearest_[entry] = nearest_cards(found_, *first);
    if (nearest_[entry] != std::vector{*first}) offer.moves_to_other_card |= 1U << entry;
    for (const std::size_t card : nearest_[entry])
      offer.nearest_cards = static_cast<std::uint32_t>(hash_pair(offer.nearest_cards, card));
  }
  return offer;
}

std::vector<std::unique_ptr<FabricTransport>> FabricStartUp::run() {
  agree_on_choices();
  std::set<std::string> without_tcp;  // networks. What stops one TCP provider, as a firewall does, stops all.
  for (const Choice& choice : choices_) {
    const Candidate& proposed = proposal_[choice.entry];
    const std::string network = choice.is_routed ? "" : proposed.network;
    if (!proposed.is_rdma() && without_tcp.contains(network)) continue;
    const Outcome outcome = try_choice(choice);
    if (outcome == Outcome::no_messages && !proposed.is_rdma()) without_tcp.insert(network);
    if (outcome != Outcome::works) continue;
    if (first_failure_ && bootstrap_.rank() == 0)
      say(fmt::format("using {}, as the first choice failed: {}", transports_[0]->description(),
                      first_failure_->what()));
    return std::move(transports_);
  }
  if (!first_failure_) fail_for_lack_of_a_provider();
  fail(first_failure_->status(), "{}; SIDELANE_PROVIDER and SIDELANE_INTERFACE choose another",
       first_failure_->what());
}

FabricStartUp::Outcome FabricStartUp::try_choice(const Choice& choice) {
  const auto try_signals = [&](std::optional<std::size_t> card) {
    const Outcome outcome = try_card(card, WriteSignal::completion_data);
    return outcome == Outcome::no_writes ? try_card(card, WriteSignal::token) : outcome;
  };
  // Cards that share a fabric's name need not reach each other. All hosts' first ones then may.
  if (!choice.is_routed && (moves_to_other_card_ >> choice.entry & 1U) != 0) {
    const std::vector<std::size_t>& nearest = nearest_[choice.entry];
    if (try_signals(nearest[turn_ % nearest.size()]) == Outcome::works) return Outcome::works;
  }
  return try_signals(choice.index);
}

FabricStartUp::Outcome FabricStartUp::try_card(std::optional<std::size_t> card, WriteSignal signal) {
  bool scales = false;
  if (workers_ > 1) {  // only a scalable endpoint can address another's contexts
    const std::vector<int> all =
        bootstrap_.gather(card && Domain::scales(*found_.infos[*card], workers_) ? 1 : 0);
    scales = std::count(all.begin(), all.end(), 0) == 0;
  }
  ++job_;  // so that no frame of a failed trial counts in the next
  for (int worker = 0; worker < workers_; ++worker) {
    const Share share{worker, workers_, worker > 0 ? &transports_[0]->domain() : nullptr};
    const Outcome outcome = add_worker(card, signal, scales ? share : Share());
    if (outcome == Outcome::works) continue;
    transports_.clear();
    return outcome;
  }
  return Outcome::works;
}

std::unique_ptr<FabricTransport> FabricStartUp::open(std::optional<std::size_t> card, WriteSignal signal,
                                                     Share share) const {
  if (!card) fail_for_lack_of_a_provider();
  const Candidate& candidate = found_.candidates[*card];
  // Connections are made on first use, when it is too late to fall back. Over TCP each of the two endpoints
  // may have a socket in each direction.
  const std::size_t local =
      settings_.transport == TransportChoice::automatic ? stacks_.members(own_stack()).size() : 1;
  if (transports_.empty())
    reserve_descriptors(64 + (candidate.is_rdma() ? 0 : 4 * (bootstrap_.size() - local)));
  FabricPtr<fi_info> info(FabricLibrary::get().dupinfo(found_.infos[*card].get()));
  if (!info) throw std::bad_alloc();
  return std::make_unique<FabricTransport>(
      candidate, std::move(info),
      FabricTransport::Options{
          .job = job_,
          .self = Peer{bootstrap_.rank()},
          .ranks = bootstrap_.size(),
          .peers = (bootstrap_.size() - 1 + workers_ - 1) / workers_,
          .share = share,
          .signal = signal,
          .probe_address = candidate.address.empty() ? probe_address_ : candidate.address,
          .link_timeout = settings_.link_timeout});
}

FabricStartUp::Outcome FabricStartUp::add_worker(std::optional<std::size_t> card, WriteSignal signal,
                                                 Share share) {
  std::unique_ptr<FabricTransport> transport;
  std::optional<Trial> trial;
  std::optional<Error> failure;
  std::string record;
  try {
    transport = open(card, signal, share);
    trial.emplace(*transport, Peer{neighbor_across_hosts(stacks_, bootstrap_.rank(), -1)},
                  Peer{neighbor_across_hosts(stacks_, bootstrap_.rank(), 1)});
    record = transport->own_addresses();
  } catch (const std::exception&) {
    failure = current_error();
    if (card) {
      const Candidate& candidate = found_.candidates[*card];
      failure = Error(failure->status(), fmt::format("cannot open {} on {}: {}", candidate.provider,
                                                     candidate.interface, failure->what()));
    }
  }
  AddressTable addresses(bootstrap_, stacks_, record);
  if (!addresses.is_complete()) {
    share_failure(failure);
    return Outcome::does_not_open;
  }
  // The trial does not drive the MPI library, in which the end of a large exchange may still be queued for a
  // neighbour. This small one flushes that, and starts all ranks' time limits together.
  bootstrap_.run_or_fail_all([&] { transport->connect(std::move(addresses)); });
  const Outcome outcome = judge(*transport, *trial);
  if (outcome == Outcome::works) transports_.push_back(std::move(transport));
  return outcome;
}

FabricStartUp::Outcome FabricStartUp::judge(FabricTransport& transport, Trial& trial) {
  using Failure = Trial::Failure;
  trial.run(settings_.link_timeout > 0s ? std::min<Clock::duration>(settings_.link_timeout, longest_trial)
                                        : longest_trial);
  const auto trip = trial.failure() == Failure::none
                        ? transport.round_trip(Peer{neighbor_across_hosts(stacks_, bootstrap_.rank(), 1)})
                        : std::nullopt;
  const Verdict own{
      trial.failure(),  transport.write_signal() == WriteSignal::token, trial.slept_through_frames(),
      trip.has_value(), trip && *trip <= longest_trip_within_kernel,    machine_id()};
  bool is_one_machine = true;
  Verdict all{Failure::none, false, false, true};
  int slept = 0;
  for (const Verdict& verdict : bootstrap_.gather(own)) {
    all.failure = std::max(all.failure, verdict.failure);  // a failed write also stops a neighbour's messages
    all.needs_tokens |= verdict.needs_tokens;
    all.probe_reaches &= verdict.probe_reaches;
    all.has_no_delay |= verdict.has_no_delay;  // a busy machine only ever lengthens a trip
    is_one_machine &= verdict.machine == own.machine;
    slept += verdict.slept_through_frames ? 1 : 0;
  }
  if (all.failure == Failure::none) {
    // In a large job some rank misses its wake-ups by chance, which must not make all the others poll.
    transport.end_trial({.signal = all.needs_tokens ? WriteSignal::token : WriteSignal::completion_data,
                         .descriptor_wakes = !own.slept_through_frames && 4 * slept < bootstrap_.size(),
                         .probes_reach = all.probe_reaches,
                         .is_within_machine = is_one_machine && all.has_no_delay});
    return Outcome::works;
  }
  transport.disconnect();
  const Candidate& chosen = transport.chosen();
  const Error error(SIDELANE_UNAVAILABLE, fmt::format("in a trial of {} on {}, {}", chosen.provider,
                                                      chosen.interface, trial.reason()));
  share_failure(own.failure == all.failure ? std::optional(error) : std::nullopt);
  return all.failure == Failure::write ? Outcome::no_writes : Outcome::no_messages;
}

// Collective. Some rank has a failure.
void FabricStartUp::share_failure(const std::optional<Error>& own) {
  if (first_failure_) return;
  try {
    bootstrap_.run_or_fail_all([&] {
      if (own) throw Error(*own);
    });
  } catch (const Error& error) {
    first_failure_ = error;
  }
}

}  // namespace

// The ring visits every host's first rank, then every host's second, and so on.
int neighbor_across_hosts(const Hosts& hosts, int rank, int step) {
  int host = hosts.of(rank);
  int member = *hosts.members(host).position(rank);
  int most_members = 1;
  for (int other = 0; other < hosts.count(); ++other)
    most_members = std::max(most_members, static_cast<int>(hosts.members(other).size()));
  do {
    host += step;
    if (host < 0 || host == hosts.count()) {
      host = host < 0 ? hosts.count() - 1 : 0;
      member = (member + step + most_members) % most_members;
    }
  } while (member >= static_cast<int>(hosts.members(host).size()));
  return hosts.members(host)[member];
}

std::vector<std::unique_ptr<FabricTransport>> start_fabric(const Bootstrap& bootstrap,
                                                           const Settings& settings, const Hosts& stacks,
                                                           std::uint64_t job, int workers) {
  const ProviderStartUp start_up;
  return FabricStartUp(bootstrap, settings, stacks, job, workers).run();
}

}  // namespace sidelane::core
