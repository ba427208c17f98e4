#include "transport/shm/shared_file.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>

#include "base/error.hpp"

namespace sidelane::core {
namespace {

// Growing a file past the process's limit raises SIGXFSZ, which would kill the program. This throws instead.
void check_file_size_limit(std::uint64_t bytes) {
  rlimit limit{};
  if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && bytes > limit.rlim_cur)
    fail(SIDELANE_UNAVAILABLE, "shared memory needs a file size of {} bytes; raise ulimit -f", bytes);
}

}  // namespace

FileDescriptor create_memory_file(std::uint64_t bytes) {
  check_file_size_limit(bytes);
  FileDescriptor file(memfd_create("sidelane", MFD_CLOEXEC), "memfd_create");
  if (ftruncate(file.get(), static_cast<off_t>(bytes)) != 0) fail_system_call("ftruncate");
  return file;
}

SharedFile::SharedFile(const Bootstrap& bootstrap, const HostMap& where, std::uint64_t bytes,
                       std::optional<FunctionRef<void(std::span<std::byte>)>> prepare)
    : doorbell_(where.doorbell),
      names_(where.doorbells),
      end_of_tables_(page_size() + round_up(bytes, page_size())) {
  const auto map = [&] {
    mapping_ = Mapping(file_, 0, end_of_tables_);
    madvise(mapping_.data(), mapping_.size(), MADV_DONTDUMP);  // a core dump would touch every page
  };
  const std::uint64_t token = bootstrap.gather_or_fail_all([&] {
    const std::uint64_t own = random_number();
    if (where.member != 0) return own;
    file_ = create_memory_file(end_of_tables_);
    map();
    if (prepare) (*prepare)(fixed_part());
    for (std::size_t member = 1; member < names_.size(); ++member)
      Doorbell::send_file(names_[member], file_, own);
    return own;
  })[where.members[0]];
  bootstrap.run_or_fail_all([&] {
    if (where.member == 0) return;
    file_ = doorbell_->receive_file(token);
    map();
  });
}

// Every rank writes the same bytes to the same place, so none has to wait for another.
Mapping SharedFile::keep_once(std::span<const std::byte> table) {
  const std::uint64_t offset = end_of_tables_;
  end_of_tables_ += round_up(table.size(), page_size());
  check_file_size_limit(end_of_tables_);
  for (std::size_t done = 0; done < table.size();) {
    const ssize_t written =
        pwrite(file_.get(), &table[done], table.size() - done, static_cast<off_t>(offset + done));
    if (written < 0 && errno != EINTR) fail_system_call("cannot write to this host's shared memory");
    done += std::max<ssize_t>(written, 0);
  }
  return {file_, offset, table.size(), Mapping::Mode::read_only};
}

std::uint64_t SharedFile::grow(std::uint64_t bytes) const {
  const std::atomic_ref allocated(*reinterpret_cast<std::uint64_t*>(mapping_.data()));
  const std::uint64_t offset = end_of_tables_ + allocated.fetch_add(bytes, std::memory_order_relaxed);
  check_file_size_limit(offset + bytes);
  while (fallocate(file_.get(), 0, static_cast<off_t>(offset), static_cast<off_t>(bytes)) != 0) {
    if (errno != EINTR) fail_system_call(fmt::format("cannot allocate {} bytes of shared memory", bytes));
  }
  return offset;
}

}  // namespace sidelane::core
