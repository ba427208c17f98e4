#include "mpi/abi/gpu_support.hpp"

#include <cstdlib>

#include "base/loaded_objects.hpp"
#include "mpi/abi/library.hpp"

namespace sidelane::mpi {
namespace {

// Libraries that have no query say it by a setting, or by a module of UCX that they have loaded.
struct Signs {
  std::array<const char*, 2> queries;
  std::array<const char*, 4> settings;
  const char* module;
};
constexpr std::array<Signs, 3> signs_by_vendor{{
    {{"MPIX_Query_cuda_support"},
     {"MPICH_GPU_SUPPORT_ENABLED", "MV2_USE_CUDA", "MVP_ENABLE_GPU", "I_MPI_OFFLOAD"},
     "libuct_cuda"},
    {{"MPIX_Query_rocm_support", "MPIX_Query_hip_support"},
     {"MPICH_GPU_SUPPORT_ENABLED", "MV2_USE_ROCM", "MVP_ENABLE_GPU"},
     "libuct_rocm"},
    {{"MPIX_Query_ze_support"},
     {"MPICH_GPU_SUPPORT_ENABLED", "MVP_ENABLE_GPU", "I_MPI_OFFLOAD"},
     "libuct_ze"},
}};

bool answers_yes(const char* query) {
  const auto ask = reinterpret_cast<int (*)()>(query != nullptr ? find_symbol(query) : nullptr);
  return ask != nullptr && ask() != 0;
}

bool is_switched_on(const char* setting) {
  const char* value = setting != nullptr ? std::getenv(setting) : nullptr;
  return value != nullptr && std::strtol(value, nullptr, 10) > 0;
}

}  // namespace

bool library_is_aware_of(GpuVendor vendor, [[maybe_unused]] bool has_runtime) {
#ifdef SIDELANE_STANDARD_ABI
  // These libraries have no query, and list a kind of memory only if the user has asked for it.
  if (has_runtime) return true;
#endif
  const Signs& signs = signs_by_vendor[static_cast<std::size_t>(vendor)];
  const std::vector<core::LoadedObject> objects = core::loaded_objects();
  return std::any_of(signs.queries.begin(), signs.queries.end(), answers_yes) ||
         std::any_of(signs.settings.begin(), signs.settings.end(), is_switched_on) ||
         std::any_of(objects.begin(), objects.end(), [&](const core::LoadedObject& object) {
           return object.file_name().starts_with(signs.module);
         });
}

}  // namespace sidelane::mpi
