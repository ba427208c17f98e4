#include "mpi/objects/device.hpp"

#include <algorithm>
#include <mutex>

#include "base/host_resources.hpp"
#include "base/loaded_objects.hpp"
#include "datatype/layout.hpp"
#include "mpi/objects/gpu_runtimes.hpp"

namespace sidelane::mpi {
namespace {

// One for each run time. They are never freed, as MPI may be called from an exit handler.
constinit std::array<std::atomic<const PointerQuery*>, gpu_runtimes.size()> pointer_queries{};

}  // namespace

std::string Devices::survey() {
  bind_runtimes();
  std::string used;
  for (std::size_t i = 0; i < gpu_runtimes.size(); ++i) {
    const bool is_present = pointer_queries[i] != nullptr || core::has_file(gpu_runtimes[i].device_files);
    const bool is_reached = library_is_aware_of(gpu_runtimes[i].vendor, pointer_queries[i] != nullptr);
    if (is_present || is_reached) may_be_used = true;
    if (is_present && is_reached) used = gpu_runtimes[i].name;
  }
  return used;
}

void Devices::bind_runtimes() {
  static constinit std::atomic<std::uint64_t> loads_seen = 0;
  static constinit std::mutex mutex;
  const std::uint64_t loads = core::load_count();
  if (loads == loads_seen.load(std::memory_order_acquire)) return;
  const std::lock_guard lock(mutex);
  for (const core::LoadedObject& object : core::loaded_objects()) {
    for (std::size_t i = 0; i < gpu_runtimes.size(); ++i) {
      if (pointer_queries[i] != nullptr || !object.file_name().starts_with(gpu_runtimes[i].file)) continue;
      // It stays open, since we keep pointers into it.
      void* library = core::open_if_loaded(object.path).release();
      PointerQuery query = library != nullptr ? gpu_runtimes[i].bind(library) : PointerQuery();
      if (!query) continue;
      pointer_queries[i] = new PointerQuery(std::move(query));
      has_runtime = true;
    }
  }
  loads_seen.store(loads, std::memory_order_release);
}

bool Devices::ask_runtimes(std::int64_t address) {
  return std::any_of(pointer_queries.begin(), pointer_queries.end(), [&](const PointerQuery* query) {
    return query != nullptr && (*query)(core::pointer_to(address));
  });
}

}  // namespace sidelane::mpi
