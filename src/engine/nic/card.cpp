#include "engine/nic/card.hpp"

#include <rdma/fi_errno.h>

#include "base/backoff.hpp"
#include "base/error.hpp"
#include "base/signals_blocked.hpp"

namespace sidelane::core {
namespace {

constexpr std::size_t most_ports = 32;

Domain open_domain(const fi_info& info) {
  const SignalsBlocked for_the_providers_threads;
  FabricPtr<fi_info> own(FabricLibrary::get().dupinfo(&info));
  if (!own) throw std::bad_alloc();
  return Domain(std::move(own));
}

FabricPtr<fi_info> with_triggers(const fi_info& transport) {
  const FabricLibrary& library = FabricLibrary::get();
  const FabricPtr<fi_info> hints(library.dupinfo(&transport));
  if (!hints) throw std::bad_alloc();
  hints->caps = FI_RMA | FI_ATOMIC | FI_WRITE | FI_REMOTE_WRITE | FI_RMA_EVENT | FI_TRIGGER;
  hints->tx_attr->caps = hints->rx_attr->caps = 0;
  hints->tx_attr->msg_order = hints->rx_attr->msg_order = FI_ORDER_WAW;
  hints->domain_attr->data_progress = hints->domain_attr->control_progress = FI_PROGRESS_UNSPEC;
  hints->domain_attr->mr_mode &= ~FI_MR_RAW;
  fi_info* found = nullptr;
  library.getinfo(FI_VERSION(1, 17), nullptr, nullptr, 0, hints.get(), &found);
  return FabricPtr<fi_info>(found);
}

// Some providers have FI_TRIGGER and no queue.
bool runs_deferred_work(Port& port) {
  fi_op_cntr addition{port.counter(1), 1};
  fi_deferred_work work{
      .triggering_cntr = port.counter(0), .op_type = FI_OP_CNTR_ADD, .op = {.cntr = &addition}};
  if (fi_control(&port.domain()->fid, FI_QUEUE_WORK, &work) != 0) return false;
  for (Backoff backoff; fi_cntr_read(addition.cntr) == 0; backoff.pause(backoff::unsignalled)) {
    if (backoff.waited() > std::chrono::seconds(5)) return false;
  }
  return true;
}

// The start of cxi's fi_cxi_dom_ops, whose header most systems lack.
struct CxiDomainOperations {
  std::array<void (*)(), 4> others;
  int (*get_dwq_depth)(fid* domain, std::size_t* depth);
};

// All processes of a job share cxi's slots. Elsewhere work that fires must fit the endpoint's own queue.
std::size_t slots_of(const Port& port, const fi_info& info, int ranks) {
  if (std::string_view(info.fabric_attr->prov_name) != "cxi") return info.tx_attr->size / 2;
  void* operations = nullptr;
  std::size_t depth = 0;
  check_fabric(fi_open_ops(&port.domain()->fid, "dom_ops_v6", 0, &operations, nullptr), "fi_open_ops");
  check_fabric(static_cast<CxiDomainOperations*>(operations)->get_dwq_depth(&port.domain()->fid, &depth),
               "get_dwq_depth");
  return depth / ranks;
}

// Which of two NaNs or zeros is the smaller differs between implementations, so floats have no minimum.
std::map<std::pair<Type, Op>, Atomic> atomics_of(const Port& port) {
  constexpr auto types = std::to_array<std::pair<Type, fi_datatype>>({{Type::int8, FI_INT8},
                                                                      {Type::int16, FI_INT16},
                                                                      {Type::int32, FI_INT32},
                                                                      {Type::int64, FI_INT64},
                                                                      {Type::uint8, FI_UINT8},
                                                                      {Type::uint16, FI_UINT16},
                                                                      {Type::uint32, FI_UINT32},
                                                                      {Type::uint64, FI_UINT64},
                                                                      {Type::float32, FI_FLOAT},
                                                                      {Type::float64, FI_DOUBLE}});
  constexpr auto ops = std::to_array<std::pair<Op, fi_op>>({{Op::sum, FI_SUM},
                                                            {Op::prod, FI_PROD},
                                                            {Op::min, FI_MIN},
                                                            {Op::max, FI_MAX},
                                                            {Op::band, FI_BAND},
                                                            {Op::bor, FI_BOR},
                                                            {Op::bxor, FI_BXOR}});
  std::map<std::pair<Type, Op>, Atomic> found;
  for (const auto& [type, datatype] : types) {
    for (const auto& [op, operation] : std::span(ops).first(is_floating(type) ? 2 : ops.size())) {
      std::size_t count = 0;
      if (fi_atomicvalid(port.endpoint(), datatype, operation, &count) == 0)
        found[{type, op}] = {datatype, operation, count * traits(type).packed};
    }
  }
  return found;
}

}  // namespace

Port::Port(const fi_info& info)
    : domain_(open_domain(info)),
      endpoint_(domain_.open_endpoint()),
      registrar_(domain_.get(), *domain_.info().domain_attr) {}

// Only cxi can flush. The sockets provider's work ends with its counters.
Port::~Port() {
  registrations_.clear();
  if (has_work_) fi_control(&domain()->fid, FI_FLUSH_WORK, nullptr);
}

fi_addr_t Port::resolve(const std::string& address) {
  if (const auto known = addresses_.find(address); known != addresses_.end()) return known->second;
  const fi_addr_t resolved = domain_.resolve(address);
  if (resolved == FI_ADDR_NOTAVAIL) fail(SIDELANE_UNAVAILABLE, "the card refuses a peer's address");
  return addresses_[address] = resolved;
}

fid_cntr* Port::counter(std::size_t number) {
  while (counters_.size() <= number) {
    fi_cntr_attr attributes{.events = FI_CNTR_EVENTS_COMP, .wait_obj = FI_WAIT_NONE};
    fid_cntr* opened = nullptr;
    check_fabric(fi_cntr_open(domain(), &attributes, &opened, nullptr), "fi_cntr_open");
    counters_.emplace_back(opened);
  }
  return counters_[number].get();
}

const Registration& Port::register_memory(std::span<const std::byte> memory, fid_cntr* counter) {
  const auto [entry, is_new] = registrations_.try_emplace({memory.data(), counter});
  if (is_new) {
    check_fabric(registrar_.add(memory, counter != nullptr ? FI_REMOTE_WRITE : FI_WRITE, endpoint(),
                                entry->second, counter),
                 "registering memory");
  }
  return entry->second;
}

void Port::queue(fi_deferred_work& work) {
  has_work_ = true;
  if (error_ == 0) error_ = -fi_control(&domain()->fid, FI_QUEUE_WORK, &work);
}

void Port::check_errors() {
  fi_cq_data_entry entry{};
  if (fi_cq_read(domain_.completions(), &entry, 1) == -FI_EAVAIL)
    error_ = std::max(domain_.take_failure().err, 1);
  const auto has_errors = [](const FabricPtr<fid_cntr>& counter) {
    return fi_cntr_readerr(counter.get()) > 0;
  };
  if (error_ == 0 && std::any_of(counters_.begin(), counters_.end(), has_errors)) error_ = FI_EIO;
  if (error_ != 0)
    fail(SIDELANE_PEER_FAILED, "a write of the card's has failed: {}", FabricLibrary::get().strerror(error_));
}

Card::Card(const fi_info& transport, int ranks) : info_(with_triggers(transport)) {
  std::optional<Port> port;
  if (!info_ || !runs_deferred_work(port.emplace(*info_))) {
    fail(SIDELANE_UNAVAILABLE, "the provider {} has no deferred work queue",
         transport.fabric_attr->prov_name);
  }
  free_slots_ = slots_of(*port, *info_, ranks);
  free_counters_ = info_->domain_attr->cntr_cnt;
  atomics_ = atomics_of(*port);
}

Atomic Card::atomic(Type type, Op op) const {
  const auto found = atomics_.find({type, op});
  return found != atomics_.end() ? found->second : Atomic();
}

Card::Lease::Lease(Card& card, std::size_t counters, std::size_t slots)
    : card_(card), counters_(counters), slots_(slots) {
  if (card.leases_ == most_ports) reject("the card runs {} requests already", most_ports);
  if (counters > card.free_counters_)
    reject("it needs {} of the card's counters, and {} are free", counters, card.free_counters_);
  card.idle_.reserve(most_ports);
  if (card.idle_.empty()) card.idle_.push_back(std::make_unique<Port>(*card.info_));
  port_ = std::move(card.idle_.back());
  card.idle_.pop_back();
  card.free_counters_ -= counters;
  card.free_slots_ -= slots;
  ++card.leases_;
}

// A port without work is kept, with its connections. Closing it could lose a peer's last acknowledgement.
Card::Lease::~Lease() {
  card_.free_counters_ += counters_;
  card_.free_slots_ += slots_;
  --card_.leases_;
  if (port_->has_work()) return;
  port_->clear();
  card_.idle_.push_back(std::move(port_));
}

}  // namespace sidelane::core
