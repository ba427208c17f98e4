#include "transport/fabric/registrar.hpp"

#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>

namespace sidelane::core {
namespace {

// In a raw key: its base address comes last, after up to 24 bytes of key.
constexpr std::size_t raw_base_word = 3;
constexpr std::size_t raw_key_room = raw_base_word * sizeof(std::uint64_t);

}  // namespace

Registrar::Registrar(fid_domain* domain, const fi_domain_attr& attributes)
    : domain_(domain), mode_(attributes.mr_mode), key_bytes_(attributes.mr_key_size) {}

int Registrar::add(std::span<const std::byte> memory, std::uint64_t access, fid_ep* endpoint,
                   Registration& result, fid_cntr* counter) {
  result = {};
  if (!is_needed(access)) return 0;
  auto* kept = kept_.find(memory);
  if (kept == nullptr || counter != nullptr) return register_now(memory, access, endpoint, result, counter);

  Registration& whole = kept->value[access];
  if (!whole.owned && register_now(kept->memory, access, endpoint, whole) != 0) {
    return register_now(memory, access, endpoint, result);  // a part may still fit the locked-memory limit
  }
  result.remote = whole.remote.advanced(static_cast<std::uint64_t>(memory.data() - kept->memory.data()));
  result.descriptor = whole.descriptor;
  return 0;
}

int Registrar::register_now(std::span<const std::byte> memory, std::uint64_t access, fid_ep* endpoint,
                            Registration& result, fid_cntr* counter) {
  fid_mr* region = nullptr;
  int error = -FI_ENOKEY;
  // Where we choose the key, a stranger must not be able to guess it. A short one may be taken.
  for (int attempt = 0; error == -FI_ENOKEY && attempt < 16; ++attempt) {
    std::uint64_t key = needs(FI_MR_PROV_KEY) ? 0 : random_number();
    if (key_bytes_ < sizeof key) key &= (std::uint64_t{1} << (8 * key_bytes_)) - 1;
    error = fi_mr_reg(domain_, memory.data(), memory.size(), access, 0, key,
                      counter != nullptr ? FI_RMA_EVENT : 0, &region, nullptr);
  }
  if (error != 0) return error;

  Registration made;
  auto* open = new OpenRegion{region, needs(FI_MR_ENDPOINT) ? bound_ : nullptr};
  made.owned = {open, [](void* owned) { delete static_cast<OpenRegion*>(owned); }};
  if (needs(FI_MR_ENDPOINT)) {
    bound_->insert(open);
    error = fi_mr_bind(region, &endpoint->fid, 0);
  }
  if (error == 0 && counter != nullptr) error = fi_mr_bind(region, &counter->fid, FI_REMOTE_WRITE);
  if (error == 0 && needs(FI_MR_ENDPOINT | (counter != nullptr ? FI_MR_RMA_EVENT : 0)))
    error = fi_mr_enable(region);
  if (error == 0) error = describe(region, memory.data(), made.remote);
  if (error != 0) return error;
  made.descriptor = fi_mr_desc(region);
  result = std::move(made);
  return 0;
}

Registrar::OpenRegion::~OpenRegion() {
  if (bound) bound->erase(this);
  if (region != nullptr) fi_close(&region->fid);
}

void Registrar::close_bound() {
  for (OpenRegion* open : *bound_) fi_close(&std::exchange(open->region, nullptr)->fid);
  bound_->clear();
}

bool Registrar::is_costly(std::span<const std::byte> memory, std::uint64_t access) {
  return is_needed(access) && needs(FI_MR_ALLOCATED | FI_MR_LOCAL | FI_MR_ENDPOINT) &&
         kept_.find(memory) == nullptr;
}

int Registrar::describe(fid_mr* region, const std::byte* start, RemoteMemory& remote) const {
  remote.address = needs(FI_MR_VIRT_ADDR) ? reinterpret_cast<std::uintptr_t>(start) : 0;
  if (!needs(FI_MR_RAW)) {
    remote.key[0] = fi_mr_key(region);
    return 0;
  }
  std::size_t room = raw_key_room;
  return fi_mr_raw_attr(region, &remote.key[raw_base_word],
                        reinterpret_cast<std::uint8_t*>(remote.key.data()), &room, 0);
}

std::optional<std::uint64_t> Registrar::open_key(const RemoteMemory& remote) const {
  if (!needs(FI_MR_RAW)) return remote.key[0];
  auto raw = remote.key;
  std::uint64_t key = 0;
  const int error = fi_mr_map_raw(domain_, raw[raw_base_word], reinterpret_cast<std::uint8_t*>(raw.data()),
                                  key_bytes_, &key, 0);
  return error == 0 ? std::optional(key) : std::nullopt;
}

void Registrar::close_key(std::uint64_t key) const {
  if (needs(FI_MR_RAW)) fi_mr_unmap_key(domain_, key);
}

}  // namespace sidelane::core
