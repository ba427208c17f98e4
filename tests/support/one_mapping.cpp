// ThreadSanitizer knows memory by its address. The ranks of a test are threads, and each maps the host's
// shared memory anew, so it would never see two of their accesses meet. With the linker's --wrap, this gives
// all who map the same part of a file one address.
#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>
#include <map>
#include <mutex>
#include <tuple>

namespace {

struct Shared {
  void* address = nullptr;
  int users = 0;
};

std::mutex mutex;
// By inode, offset, length and protection. It is never destroyed, since static objects hold mappings.
auto& mappings() {
  static auto* all = new std::map<std::tuple<ino_t, off_t, std::size_t, int>, Shared>;
  return *all;
}

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming): the linker's names
extern "C" decltype(mmap) __real_mmap;
extern "C" decltype(munmap) __real_munmap;

extern "C" void* __wrap_mmap(void* hint, std::size_t bytes, int protection, int flags, int file,
                             off_t offset) {
  struct stat status {};
  if (flags != MAP_SHARED || fstat(file, &status) != 0)
    return __real_mmap(hint, bytes, protection, flags, file, offset);
  const std::lock_guard lock(mutex);
  const std::tuple key(status.st_ino, offset, bytes, protection);
  if (!mappings().contains(key)) {
    void* address = __real_mmap(hint, bytes, protection, flags, file, offset);
    if (address == MAP_FAILED) return address;
    mappings()[key].address = address;
  }
  Shared& shared = mappings()[key];
  ++shared.users;
  return shared.address;
}

extern "C" int __wrap_munmap(void* address, std::size_t bytes) {
  const std::lock_guard lock(mutex);
  const auto found = std::find_if(mappings().begin(), mappings().end(),
                                  [&](const auto& entry) { return entry.second.address == address; });
  if (found != mappings().end()) {
    if (--found->second.users > 0) return 0;
    mappings().erase(found);
  }
  return __real_munmap(address, bytes);
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)
