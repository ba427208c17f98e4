#include "transport/shm/shared_file.hpp"

#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/error.hpp"

namespace sidelane::core {

void check_file_size_limit(std::uint64_t bytes) {
  rlimit limit{};
  if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && bytes > limit.rlim_cur)
    fail(SIDELANE_UNAVAILABLE, "shared memory needs a file size of {} bytes; raise ulimit -f", bytes);
}

FileDescriptor create_memory_file(std::uint64_t bytes) {
  check_file_size_limit(bytes);
  FileDescriptor file(memfd_create("sidelane", MFD_CLOEXEC), "memfd_create");
  if (ftruncate(file.get(), static_cast<off_t>(bytes)) != 0) fail_system_call("ftruncate");
  return file;
}

SharedFile::SharedFile(const Bootstrap& bootstrap, std::span<const int> members, std::uint64_t bytes) {
  struct PeerInfo {
    Doorbell::Name doorbell;
    std::uint64_t token;
  };
  const bool is_first = bootstrap.rank() == members[0];
  PeerInfo own{};
  bootstrap.run_or_fail_all([&] {
    own = {doorbell_.emplace().name(), random_number()};
    if (is_first) file_ = create_memory_file(bytes);
  });
  const std::vector<PeerInfo> infos = bootstrap.gather(own);
  for (const int rank : members) names_.push_back(infos[rank].doorbell);
  bootstrap.run_or_fail_all([&] {
    for (std::size_t member = 1; is_first && member < members.size(); ++member)
      Doorbell::send_file(names_[member], file_, own.token);
  });
  bootstrap.run_or_fail_all([&] {
    if (!is_first) file_ = doorbell_->receive_file(infos[members[0]].token);
  });
}

}  // namespace sidelane::core
