#include "transport/fabric/library.hpp"

#include <dlfcn.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <list>
#include <mutex>
#include <vector>

#include "base/error.hpp"

namespace sidelane::core {
namespace {

constexpr const char* library_name = "libfabric.so.1";

// The structures differ between symbol versions, and plain dlsym would give the newest. These are the
// versions of libfabric 1.17, whose structures every later header only extends.
template <class Function>
void bind_symbol(void* library, const char* name, const char* version, Function& function) {
  function = reinterpret_cast<Function>(dlvsym(library, name, version));
  if (function == nullptr)
    fail(SIDELANE_UNAVAILABLE, "{} lacks {}; install libfabric 1.17 or later", library_name, name);
}

FabricLibrary load() {
  void* library = dlopen(library_name, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
  if (library == nullptr) {
    const std::string cause = dlerror();
    library = dlopen("libsidelane-fabric.so", RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);  // a wheel's own copy
    if (library == nullptr) fail(SIDELANE_UNAVAILABLE, "ranks on several hosts need libfabric: {}", cause);
  }
  FabricLibrary functions{};
  bind_symbol(library, "fi_getinfo", "FABRIC_1.3", functions.getinfo);
  bind_symbol(library, "fi_dupinfo", "FABRIC_1.3", functions.dupinfo);
  bind_symbol(library, "fi_freeinfo", "FABRIC_1.3", functions.freeinfo);
  bind_symbol(library, "fi_fabric", "FABRIC_1.1", functions.fabric);
  bind_symbol(library, "fi_strerror", "FABRIC_1.0", functions.strerror);
  return functions;
}

// efa refuses to have both.
bool may_guard_forks() { return std::getenv("FI_EFA_USE_HUGE_PAGE") == nullptr; }

// Before Linux 5.13 a fork can take registered pages from the parent. efa finds that out itself.
bool must_guard_forks() {
  utsname system{};
  return may_guard_forks() && uname(&system) == 0 && strverscmp(&system.release[0], "5.13") < 0;
}

struct Default {
  const char* name;
  const char* value;
  bool (*applies)() = nullptr;  // null for always
};
// Nothing here may have to match between peers, as rxm's buffer size must: where the MPI library has started
// libfabric first, these come too late.
constexpr auto defaults = std::to_array<Default>({
    {"IPATH_NO_BACKTRACE", "1"},  // PSM would turn SIGTERM and SIGSEGV into exit(1)
    {"HFI_NO_BACKTRACE", "1"},
    {"FI_MR_CACHE_MAX_COUNT", "0"},  // the cache keeps closed keys alive, and its hooks clash with MPI's
    {"FI_MR_CACHE_MONITOR", "disabled"},
    {"FI_OFI_RXM_MSG_RX_SIZE", "128"},
    {"FI_OFI_RXM_MSG_TX_SIZE", "128"},
    {"FI_SOCKETS_PE_WAITTIME", "0"},             // its thread would spin for 10 ms after each write
    {"FI_EFA_FORK_SAFE", "1", may_guard_forks},  // or it aborts at a fork on an older system
    {"RDMAV_FORK_SAFE", "1", must_guard_forks},
});
constexpr std::array guarded_signals{SIGSEGV, SIGBUS, SIGILL, SIGABRT, SIGINT, SIGTERM};

// Contexts may start on several threads at once, and wait for each other while they do.
struct Saved {
  std::mutex mutex;
  int holders = 0;
  std::array<bool, defaults.size()> was_unset{};
  std::array<struct sigaction, guarded_signals.size()> handlers{};
} saved;

// setenv would free the array that a getenv on another thread may be reading. Ours are never freed, and
// one serves until the program itself adds a variable.
void add_to_environment(std::size_t number) {
  static auto* const entries = new std::array<std::string, defaults.size()>;
  static auto* const arrays = new std::list<std::vector<char*>>;
  std::string& entry = (*entries)[number];
  if (entry.empty()) entry = fmt::format("{}={}", defaults[number].name, defaults[number].value);
  std::size_t count = 0;
  while (environ != nullptr && environ[count] != nullptr) ++count;
  if (arrays->empty() || arrays->back().data() != environ || count + 1 == arrays->back().size()) {
    arrays->emplace_back(environ, environ + count).resize(count + defaults.size() + 1);
    std::atomic_ref(environ).store(arrays->back().data(), std::memory_order_release);
  }
  std::atomic_ref(environ[count]).store(entry.data(), std::memory_order_release);
}

}  // namespace

const FabricLibrary& FabricLibrary::get() {
  static const FabricLibrary library = load();
  return library;
}

void check_fabric(long result, std::string_view call) {
  if (result < 0)
    fail(SIDELANE_UNAVAILABLE, "{}: {}", call, FabricLibrary::get().strerror(static_cast<int>(-result)));
}

ProviderStartUp::ProviderStartUp() {
  const std::lock_guard lock(saved.mutex);
  if (saved.holders++ > 0) return;
  for (std::size_t i = 0; i < defaults.size(); ++i) {
    saved.was_unset[i] =
        std::getenv(defaults[i].name) == nullptr && (defaults[i].applies == nullptr || defaults[i].applies());
    if (saved.was_unset[i]) add_to_environment(i);
  }
  for (std::size_t i = 0; i < guarded_signals.size(); ++i)
    sigaction(guarded_signals[i], nullptr, &saved.handlers[i]);
}

ProviderStartUp::~ProviderStartUp() {
  const std::lock_guard lock(saved.mutex);
  if (--saved.holders > 0) return;
  for (std::size_t i = 0; i < defaults.size(); ++i) {
    if (saved.was_unset[i]) unsetenv(defaults[i].name);
  }
  for (std::size_t i = 0; i < guarded_signals.size(); ++i)
    sigaction(guarded_signals[i], &saved.handlers[i], nullptr);
}

}  // namespace sidelane::core
