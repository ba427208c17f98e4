// A libfabric.so.1 that offers the sockets provider under the name cxi, and ends the process where cxi's
// deferred work would break. From libfabric 2.6: 16 counters, and slots that a job's processes share
// (fi_cxi(7)); one element for an atomic (cxip_atomic.c); one buffer for a write, and no completion counter
// for an addition (cxip_dom.c); one counter for a region, bound before it is enabled (cxip_mr.c). CARD_SLOTS
// is the number of slots, by default 504. Counters have only 8 bits here, so that one that grew from start to
// start would show.
#include <rdma/fi_errno.h>
#include <rdma/fi_trigger.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string_view>
#include <utility>
#include <vector>

#include "tables.hpp"

namespace stand_in {
namespace {

constexpr int most_counters = 16;
constexpr std::uint64_t largest_count = 255;

// One thread at a time uses the card.
struct Queued {
  fid* domain;
  fid_cntr* trigger;
  std::uint64_t threshold;
};
struct Binding {
  bool has_counter = false;
  bool is_enabled = false;
};
std::vector<Queued>& queued = *new std::vector<Queued>;
int counters = 0;

void require(bool condition, const char* what) {
  if (condition) return;
  std::fprintf(stderr, "limited card: %s\n", what);
  std::abort();
}

std::size_t number_in(const char* variable, std::size_t fallback) {
  const char* text = std::getenv(variable);
  return text != nullptr ? std::strtoul(text, nullptr, 10) : fallback;
}

void forget_fired() {
  std::erase_if(queued, [](const Queued& work) { return fi_cntr_read(work.trigger) >= work.threshold; });
}

int open_counter(fid_domain* domain, fi_cntr_attr* attributes, fid_cntr** counter, void* context) {
  require(++counters <= most_counters, "too many counters");
  if (const int error = behind(domain->ops).real->cntr_open(domain, attributes, counter, context))
    return error;
  fi_ops_cntr& operations = replace((*counter)->ops, nullptr);
  operations.read = [](fid_cntr* self) { return behind(self->ops).real->read(self) & largest_count; };
  operations.set = [](fid_cntr* self, std::uint64_t value) {
    forget_fired();
    return behind(self->ops).real->set(self, value);
  };
  replace((*counter)->fid.ops, nullptr).close = [](fid* self) {
    forget_fired();
    require(std::ranges::none_of(queued, [&](const Queued& work) { return &work.trigger->fid == self; }),
            "closing a counter that work waits for");
    --counters;
    return behind(self->ops).real->close(self);
  };
  return 0;
}

int control(fid* domain, int command, void* argument) {
  if (command == FI_FLUSH_WORK) {
    std::erase_if(queued, [&](const Queued& work) { return work.domain == domain; });
    return 0;
  }
  const auto& work = *static_cast<fi_deferred_work*>(argument);
  forget_fired();
  queued.push_back({domain, work.triggering_cntr, work.threshold});
  require(queued.size() * number_in("OMPI_COMM_WORLD_LOCAL_SIZE", number_in("MPI_LOCALNRANKS", 1)) <=
              number_in("CARD_SLOTS", 504),
          "more work than this rank's share of the slots");
  require(work.threshold <= largest_count, "a threshold beyond the counter's range");
  require(work.op_type != FI_OP_CNTR_ADD || work.completion_cntr == nullptr, "an addition with a completion");
  require(work.op_type != FI_OP_WRITE || work.op.rma->msg.iov_count == 1, "a write of several buffers");
  require(work.op_type != FI_OP_ATOMIC || work.op.atomic->msg.msg_iov->count == 1,
          "an atomic on several elements");
  return behind(domain->ops).real->control(domain, command, argument);
}

int open_extension(fid* /*domain*/, const char* name, std::uint64_t /*flags*/, void** table,
                   void* /*context*/) {
  static std::array<int (*)(fid*, std::size_t*), 5> operations{};
  operations.back() = [](fid*, std::size_t* depth) { return *depth = number_in("CARD_SLOTS", 504), 0; };
  *table = operations.data();
  return std::string_view(name) == "dom_ops_v6" ? 0 : -FI_EINVAL;
}

// The region's context is free for the stand-in's use.
int register_memory(fid* domain, const void* start, std::size_t bytes, std::uint64_t access,
                    std::uint64_t offset, std::uint64_t key, std::uint64_t flags, fid_mr** region,
                    void* /*context*/) {
  const int error =
      behind(reinterpret_cast<fid_domain*>(domain)->mr)
          .real->reg(domain, start, bytes, access, offset, key, flags, region, &keep(Binding()));
  if (error != 0) return error;
  fi_ops& object = replace((*region)->fid.ops, nullptr);
  object.bind = [](fid* self, fid* other, std::uint64_t how) {
    auto& binding = *static_cast<Binding*>(self->context);
    require(!binding.is_enabled, "binding a region that is enabled");
    if (other->fclass != FI_CLASS_CNTR) return 0;
    require(!std::exchange(binding.has_counter, true) && how == FI_REMOTE_WRITE,
            "a second counter for a region");
    return behind(self->ops).real->bind(self, other, how);
  };
  object.control = [](fid* self, int, void*) {
    return static_cast<Binding*>(self->context)->is_enabled = true, 0;
  };
  return 0;
}

int open_endpoint(fid_domain* domain, fi_info* info, fid_ep** endpoint, void* context) {
  if (const int error = behind(domain->ops).real->endpoint(domain, info, endpoint, context)) return error;
  replace((*endpoint)->atomic, nullptr).writevalid = [](fid_ep* self, fi_datatype type, fi_op op,
                                                        std::size_t* count) {
    const int result = behind(self->atomic).real->writevalid(self, type, op, count);
    *count = 1;
    return result;
  };
  return 0;
}

int open_domain(fid_fabric* fabric, fi_info* info, fid_domain** domain, void* context) {
  if (const int error = behind(fabric->ops).real->domain(fabric, info, domain, context)) return error;
  fi_ops_domain& operations = replace((*domain)->ops, nullptr);
  operations.cntr_open = open_counter;
  operations.endpoint = open_endpoint;
  fi_ops& object = replace((*domain)->fid.ops, nullptr);
  object.control = control;
  object.ops_open = open_extension;
  replace((*domain)->mr, nullptr).reg = register_memory;
  return 0;
}

void name_provider(fi_fabric_attr& fabric, const char* name) {
  std::free(std::exchange(fabric.prov_name, strdup(name)));
}

}  // namespace
}  // namespace stand_in

using namespace stand_in;

extern "C" {

const char* fi_strerror(int error) { return REAL(fi_strerror, "FABRIC_1.0")(error); }
fi_info* fi_dupinfo(const fi_info* info) { return REAL(fi_dupinfo, "FABRIC_1.3")(info); }
void fi_freeinfo(fi_info* info) { REAL(fi_freeinfo, "FABRIC_1.3")(info); }

int fi_getinfo(std::uint32_t version, const char* node, const char* service, std::uint64_t flags,
               const fi_info* hints, fi_info** list) {
  fi_info* own = fi_dupinfo(hints);
  name_provider(*own->fabric_attr, "sockets");
  const int result = REAL(fi_getinfo, "FABRIC_1.3")(version, node, service, flags, own, list);
  fi_freeinfo(own);
  for (fi_info* info = result == 0 ? *list : nullptr; info != nullptr; info = info->next) {
    name_provider(*info->fabric_attr, "cxi");
    info->domain_attr->cntr_cnt = most_counters;
    info->domain_attr->mr_mode |= FI_MR_ENDPOINT;
  }
  return result;
}

int fi_fabric(fi_fabric_attr* attributes, fid_fabric** fabric, void* context) {
  name_provider(*attributes, "sockets");
  const int result = REAL(fi_fabric, "FABRIC_1.1")(attributes, fabric, context);
  name_provider(*attributes, "cxi");
  if (result == 0) replace((*fabric)->ops, nullptr).domain = open_domain;
  return result;
}
}
