#include "base/system.hpp"

#include <sys/mman.h>
#include <sys/random.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <filesystem>
#include <vector>

#include "base/error.hpp"

namespace sidelane::core {

std::uint64_t page_size() { return static_cast<std::uint64_t>(sysconf(_SC_PAGESIZE)); }

std::uint64_t random_number() {
  std::uint64_t number = 0;
  if (getentropy(&number, sizeof number) != 0) fail_system_call("getentropy");
  return number;
}

std::uint32_t random_word() {
  thread_local std::array<std::uint32_t, 64> words;
  thread_local std::size_t left = 0;
  if (left == 0) {
    if (getentropy(words.data(), sizeof words) != 0) fail_system_call("getentropy");
    left = words.size();
  }
  return words[--left];
}

FileDescriptor::FileDescriptor(int result, const char* what) : number_(result) {
  if (result < 0) fail_system_call(what);
}

FileDescriptor::~FileDescriptor() {
  if (number_ >= 0) close(number_);
}

// RHEL 8's headers lack these numbers, which x86, Arm and POWER share. Its C library lacks closefrom.
constexpr long pidfd_send_signal_call = 424;
constexpr long pidfd_open_call = 434;

FileDescriptor open_process(int pid) {
  return {static_cast<int>(syscall(pidfd_open_call, pid, 0)), "pidfd_open"};
}

bool kill_process(const FileDescriptor& process) {
  return syscall(pidfd_send_signal_call, process.get(), SIGKILL, nullptr, 0) == 0;
}

void close_descriptors_from(int first) {
  std::vector<int> open;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd"))
    open.push_back(std::stoi(entry.path().filename()));
  for (const int number : open)
    if (number >= first) close(number);
}

Mapping::Mapping(std::size_t bytes) {
  if (bytes == 0) return;
  adopt(mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), bytes);
}

Mapping::Mapping(const FileDescriptor& file, std::uint64_t offset, std::size_t bytes, Mode mode) {
  const int protection = mode == Mode::read_only ? PROT_READ : PROT_READ | PROT_WRITE;
  adopt(mmap(nullptr, bytes, protection, MAP_SHARED, file.get(), static_cast<off_t>(offset)), bytes);
}

void Mapping::adopt(void* result, std::size_t bytes) {
  if (result == MAP_FAILED) fail_system_call(fmt::format("cannot map {} bytes", bytes));
  pages_ = {static_cast<std::byte*>(result), Unmap{bytes}};
}

void Mapping::Unmap::operator()(std::byte* pages) const { munmap(pages, bytes); }

}  // namespace sidelane::core
