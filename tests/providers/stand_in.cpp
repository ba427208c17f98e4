#include "stand_in.hpp"

#include <netinet/in.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "tables.hpp"

namespace stand_in {
namespace {

Counts counts;

std::string_view variable(const char* name, const char* fallback = "") {
  const char* value = std::getenv(name);
  return value != nullptr ? value : fallback;
}

const Imitation* imitation() {
  for (const Imitation& one : imitations) {
    if (variable("STAND_IN_PROVIDER") == one.provider) return &one;
  }
  return nullptr;
}

int violation(const char* what) {
  ++counts.violations;
  std::fprintf(stderr, "stand-in libfabric: %s\n", what);
  return -FI_EINVAL;
}

}  // namespace

struct Region {
  const char* start = nullptr;
  std::size_t bytes = 0;
  std::uint64_t access = 0;
  std::uint64_t key = 0;
  fid* endpoint = nullptr;
};

// A fabric with its one domain and queue.
struct Card {
  [[nodiscard]] bool needs(int mode) const { return (traits->mr_mode & mode) != 0; }
  [[nodiscard]] bool has_fault(std::string_view name) const { return faults.find(name) != std::string::npos; }

  const Imitation* traits;
  std::string faults;
  fi_info* real_info;
  char number = 0;
  std::map<fid*, Region> regions{};
  std::map<fi_addr_t, char> card_of{};
  std::vector<fi_cq_data_entry> held{};
  int reads_while_held = 0;
};

namespace {

// The real provider goes by offsets. A key that we choose holds the region's address, to take off again.
constexpr std::uint64_t address_bits = (std::uint64_t{1} << 48) - 1;

void imitate_region(fid_mr* region, Card* card) {
  region->mem_desc = &region->fid;
  if (card->needs(FI_MR_ENDPOINT)) region->key = FI_KEY_NOTAVAIL;
  fi_ops& object = replace(region->fid.ops, card);
  object.bind = [](fid* self, fid* endpoint, std::uint64_t) {
    behind(self->ops).card->regions.at(self).endpoint = endpoint;
    return 0;
  };
  object.control = [](fid* self, int command, void*) {
    const Region& known = behind(self->ops).card->regions.at(self);
    if (command != FI_ENABLE || known.endpoint == nullptr)
      return violation("enabling memory that is not bound");
    reinterpret_cast<fid_mr*>(self)->key = known.key;
    return 0;
  };
  object.close = [](fid* self) {
    behind(self->ops).card->regions.erase(self);
    --counts.open_registrations;
    return behind(self->ops).real->close(self);
  };
}

int register_memory(fid* domain, const void* start, std::size_t bytes, std::uint64_t access,
                    std::uint64_t offset, std::uint64_t key, std::uint64_t flags, fid_mr** region,
                    void* context) {
  const auto& table = behind(reinterpret_cast<fid_domain*>(domain)->mr);
  const auto number = static_cast<std::uint64_t>(++counts.registrations);
  if (table.card->needs(FI_MR_PROV_KEY)) key = number << 48 | reinterpret_cast<std::uintptr_t>(start);
  const int result = table.real->reg(domain, start, bytes, access, offset, key, flags, region, context);
  if (result != 0) return result;
  ++counts.open_registrations;
  table.card->regions[&(*region)->fid] = {static_cast<const char*>(start), bytes, access, key};
  imitate_region(*region, table.card);
  return 0;
}

int check_local(const Card& card, const void* start, std::size_t bytes, void* descriptor,
                std::uint64_t access) {
  if (!card.needs(FI_MR_LOCAL)) return 0;
  const auto found = card.regions.find(static_cast<fid*>(descriptor));
  const char* first = static_cast<const char*>(start);
  const bool is_covered = found != card.regions.end() && (found->second.access & access) != 0 &&
                          first >= found->second.start &&
                          first + bytes <= found->second.start + found->second.bytes;
  return is_covered ? 0 : violation("a buffer is not registered for its use");
}

bool reaches(const Card& card, fi_addr_t peer) {
  return !card.has_fault("never_sends") &&
         (!card.has_fault("separate_cards") || card.card_of.at(peer) == card.number);
}

ssize_t shown(const Card& card, ssize_t result) {
  return result != 0 && card.has_fault("hides_errors") ? -FI_EAGAIN : result;
}

void imitate_messages(fi_ops_msg& messages) {
  messages.recv = [](fid_ep* self, void* start, std::size_t bytes, void* descriptor, fi_addr_t from,
                     void* context) -> ssize_t {
    const auto& table = behind(self->msg);
    const int refusal = check_local(*table.card, start, bytes, descriptor, FI_RECV);
    return refusal != 0 ? refusal : table.real->recv(self, start, bytes, nullptr, from, context);
  };
  messages.send = [](fid_ep* self, const void* start, std::size_t bytes, void* descriptor, fi_addr_t to,
                     void* context) -> ssize_t {
    const auto& table = behind(self->msg);
    if (const int refusal = check_local(*table.card, start, bytes, descriptor, FI_SEND)) return refusal;
    if (!reaches(*table.card, to)) return -FI_EAGAIN;
    return shown(*table.card, table.real->send(self, start, bytes, nullptr, to, context));
  };
  messages.inject = [](fid_ep* self, const void* start, std::size_t bytes, fi_addr_t to) -> ssize_t {
    const auto& table = behind(self->msg);
    if (bytes > table.card->real_info->tx_attr->inject_size) return violation("injecting too much");
    if (!reaches(*table.card, to)) return -FI_EAGAIN;
    const ssize_t result = table.real->inject(self, start, bytes, to);
    if (result == 0) ++counts.injected;
    return shown(*table.card, result);
  };
}

ssize_t write_message(fid_ep* self, const fi_msg_rma* message, std::uint64_t flags) {
  const auto& table = behind(self->rma);
  const Card& card = *table.card;
  iovec here = message->msg_iov[0];
  fi_rma_iov there = message->rma_iov[0];
  if (const int refusal = check_local(card, here.iov_base, here.iov_len, message->desc[0], FI_WRITE))
    return refusal;
  if ((flags & (FI_REMOTE_CQ_DATA | FI_DELIVERY_COMPLETE)) == 0)
    return violation("nobody would learn when this write has landed");
  if (card.needs(FI_MR_VIRT_ADDR)) there.addr -= there.key & address_bits;
  if (card.has_fault("shortens_writes")) there.len = --here.iov_len;
  if (card.has_fault("drops_cq_data")) flags &= ~FI_REMOTE_CQ_DATA;
  const fi_msg_rma changed{&here, nullptr, 1, message->addr, &there, 1, message->context, message->data};
  const ssize_t result = table.real->writemsg(self, &changed, flags);
  if (result == 0) ++counts.writes;
  return shown(card, result);
}

ssize_t write_with_data(fid_ep* self, const void* start, std::size_t bytes, void* descriptor,
                        std::uint64_t data, fi_addr_t to, std::uint64_t address, std::uint64_t key,
                        void* context) {
  if (!behind(self->rma).card->traits->has_writedata) return -FI_ENOSYS;
  const iovec here{const_cast<void*>(start), bytes};
  const fi_rma_iov there{address, bytes, key};
  const fi_msg_rma message{&here, &descriptor, 1, to, &there, 1, context, data};
  return write_message(self, &message, FI_COMPLETION | FI_REMOTE_CQ_DATA);
}

int open_endpoint(fid_domain* domain, fi_info* /*info*/, fid_ep** endpoint, void* context) {
  Card* card = behind(domain->ops).card;
  if (counts.endpoints++ == 0 && card->has_fault("does_not_open")) return -FI_ENOSPC;
  if (const int error = behind(domain->ops).real->endpoint(domain, card->real_info, endpoint, context))
    return error;
  imitate_messages(replace((*endpoint)->msg, card));
  fi_ops_rma& rma = replace((*endpoint)->rma, card);
  rma.writemsg = write_message;
  rma.writedata = write_with_data;
  // An address is the real one and the card's number.
  replace((*endpoint)->cm, card).getname = [](fid* self, void* address, std::size_t* length) {
    const auto& table = behind(reinterpret_cast<fid_ep*>(self)->cm);
    const int result = table.real->getname(self, address, length);
    if (result == 0) static_cast<char*>(address)[(*length)++] = table.card->number;
    return result;
  };
  replace((*endpoint)->fid.ops, card).close = [](fid* self) {
    for (const auto& [object, region] : behind(self->ops).card->regions) {
      if (region.endpoint == self) return violation("closing an endpoint that memory is bound to");
    }
    return behind(self->ops).real->close(self);
  };
  return 0;
}

int open_address_vector(fid_domain* domain, fi_av_attr* attributes, fid_av** vector, void* context) {
  const auto& table = behind(domain->ops);
  if (const int error = table.real->av_open(domain, attributes, vector, context)) return error;
  replace((*vector)->ops, table.card).insert = [](fid_av* self, const void* address, std::size_t count,
                                                  fi_addr_t* result, std::uint64_t flags, void* own) {
    ++counts.addresses;
    const int inserted = behind(self->ops).real->insert(self, address, count, result, flags, own);
    behind(self->ops).card->card_of[*result] = static_cast<const char*>(address)[sizeof(sockaddr_in)];
    return inserted;
  };
  return 0;
}

// Completions wait for a few reads, and then come with the latest first.
ssize_t read_queue(fid_cq* self, void* buffer, std::size_t room) {
  const auto& table = behind(self->ops);
  Card& card = *table.card;
  auto* entries = static_cast<fi_cq_data_entry*>(buffer);
  const ssize_t count = table.real->read(self, entries, room);
  if (count == -FI_EAVAIL) {
    if (!card.has_fault("hides_errors")) return count;
    std::array<fi_cq_err_entry, 2> dropped{};
    fi_cq_readerr(self, dropped.data(), 0);
  }
  if (count > 0) card.held.insert(card.held.end(), entries, entries + count);
  if (card.held.empty() || ++card.reads_while_held % 3 != 0) return -FI_EAGAIN;
  const std::size_t given = std::min(room, card.held.size());
  std::copy_n(card.held.rbegin(), given, entries);
  card.held.resize(card.held.size() - given);
  const auto is_receive = [](const fi_cq_data_entry& entry) { return (entry.flags & FI_RECV) != 0; };
  if (std::count_if(entries, entries + given, is_receive) > 1) ++counts.reordered;
  return static_cast<ssize_t>(given);
}

int open_queue(fid_domain* domain, fi_cq_attr* attributes, fid_cq** queue, void* context) {
  Card* card = behind(domain->ops).card;
  if (card->traits->wait == WaitDescriptor::refused_at_open && attributes->wait_obj != FI_WAIT_NONE)
    return -FI_ENOSYS;
  if (const int error = behind(domain->ops).real->cq_open(domain, attributes, queue, context)) return error;
  replace((*queue)->ops, card).read = read_queue;
  replace((*queue)->fid.ops, card).control = [](fid* self, int command, void* argument) {
    const WaitDescriptor wait = behind(self->ops).card->traits->wait;
    if (wait == WaitDescriptor::refused_at_control) return -FI_ENOSYS;
    if (wait != WaitDescriptor::never_signalled)
      return behind(self->ops).real->control(self, command, argument);
    static const int silent = eventfd(0, EFD_CLOEXEC);
    *static_cast<int*>(argument) = silent;
    return 0;
  };
  return 0;
}

int open_domain(fid_fabric* fabric, fi_info* info, fid_domain** domain, void* context) {
  Card* card = behind(fabric->ops).card;
  while (std::string_view(card->traits->cards.at(card->number)) != info->domain_attr->name) ++card->number;
  if (const int error = behind(fabric->ops).real->domain(fabric, card->real_info, domain, context))
    return error;
  fi_ops_domain& operations = replace((*domain)->ops, card);
  operations.av_open = open_address_vector;
  operations.cq_open = open_queue;
  operations.endpoint = open_endpoint;
  replace((*domain)->mr, card).reg = register_memory;
  return 0;
}

int try_wait(fid_fabric* fabric, fid** queues, int count) {
  const auto& table = behind(fabric->ops);
  if (!table.card->held.empty()) return -FI_EAGAIN;
  return table.card->traits->wait == WaitDescriptor::works ? table.real->trywait(fabric, queues, count) : 0;
}

std::atomic<fi_info*> carrier = nullptr;

void rename(char*& name, const char* to) { std::free(std::exchange(name, strdup(to))); }

fi_info* list_cards(const Imitation& traits, fi_info* rest) {
  fi_info* real = rest;
  while (real != nullptr && (std::string_view(real->fabric_attr->prov_name) != "tcp;ofi_rxm" ||
                             real->domain_attr->name != variable("STAND_IN_INTERFACE", "lo") ||
                             real->addr_format != FI_SOCKADDR_IN))
    real = real->next;
  if (real == nullptr) return rest;
  carrier = keep(REAL(fi_dupinfo, "FABRIC_1.3")(real));
  for (auto card = traits.cards.rbegin(); card != traits.cards.rend(); ++card) {
    if (*card == nullptr) continue;
    fi_info* info = REAL(fi_dupinfo, "FABRIC_1.3")(real);
    rename(info->fabric_attr->prov_name, traits.provider);
    rename(info->fabric_attr->name, traits.fabric);
    rename(info->domain_attr->name, *card);
    info->addr_format = traits.address_format;
    info->domain_attr->mr_mode = traits.mr_mode;
    info->next = std::exchange(rest, info);
  }
  return rest;
}

}  // namespace
}  // namespace stand_in

using namespace stand_in;

extern "C" {

Counts* stand_in_counts() { return &counts; }
const char* fi_strerror(int error) { return REAL(fi_strerror, "FABRIC_1.0")(error); }
fi_info* fi_dupinfo(const fi_info* info) { return REAL(fi_dupinfo, "FABRIC_1.3")(info); }
void fi_freeinfo(fi_info* info) { REAL(fi_freeinfo, "FABRIC_1.3")(info); }

int fi_getinfo(std::uint32_t version, const char* node, const char* service, std::uint64_t flags,
               const fi_info* hints, fi_info** list) {
  const int result = REAL(fi_getinfo, "FABRIC_1.3")(version, node, service, flags, hints, list);
  if (result == 0 && imitation() != nullptr) *list = list_cards(*imitation(), *list);
  return result;
}

int fi_fabric(fi_fabric_attr* attributes, fid_fabric** fabric, void* context) {
  const Imitation* traits = imitation();
  if (traits == nullptr || std::string_view(attributes->prov_name) != traits->provider)
    return REAL(fi_fabric, "FABRIC_1.1")(attributes, fabric, context);
  Card& card = keep(Card{traits, std::string(variable("STAND_IN_FAULTS")), fi_dupinfo(carrier)});
  if (const int error = REAL(fi_fabric, "FABRIC_1.1")(card.real_info->fabric_attr, fabric, context))
    return error;
  fi_ops_fabric& operations = replace((*fabric)->ops, &card);
  operations.domain = open_domain;
  operations.trywait = try_wait;
  return 0;
}
}
