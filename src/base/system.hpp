// Owning wrappers of what the kernel hands out.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <utility>

namespace sidelane::core {

using Clock = std::chrono::steady_clock;

inline constexpr std::uint64_t KiB = 1024;
inline constexpr std::uint64_t MiB = 1024 * KiB;

constexpr std::uint64_t round_up(std::uint64_t value, std::uint64_t step) {
  return (value + step - 1) / step * step;
}

inline double seconds(Clock::duration time) { return std::chrono::duration<double>(time).count(); }

std::uint64_t page_size();
std::uint64_t random_number();
// As unpredictable, with a system call for only one in many.
std::uint32_t random_word();

class FileDescriptor {
 public:
  FileDescriptor() = default;
  // Takes a system call's result, and throws if that was a failure.
  FileDescriptor(int result, const char* what);
  FileDescriptor(FileDescriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  FileDescriptor& operator=(FileDescriptor other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~FileDescriptor();

  [[nodiscard]] int get() const { return number_; }
  explicit operator bool() const { return number_ >= 0; }

 private:
  int number_ = -1;
};

// Becomes readable when the process ends, and never comes to mean another.
FileDescriptor open_process(int pid);
bool kill_process(const FileDescriptor& process);

void close_descriptors_from(int first);

// Zeroed pages, which cost memory only once they are touched.
class Mapping {
 public:
  enum class Mode { read_only, read_write };

  Mapping() = default;
  explicit Mapping(std::size_t bytes);
  Mapping(const FileDescriptor& file, std::uint64_t offset, std::size_t bytes, Mode mode = Mode::read_write);

  [[nodiscard]] std::byte* data() const { return pages_.get(); }
  [[nodiscard]] std::size_t size() const { return pages_ ? pages_.get_deleter().bytes : 0; }
  [[nodiscard]] std::span<std::byte> span() const { return {data(), size()}; }

 private:
  struct Unmap {
    std::size_t bytes;
    void operator()(std::byte* pages) const;
  };
  void adopt(void* result, std::size_t bytes);

  std::unique_ptr<std::byte, Unmap> pages_{nullptr, Unmap{0}};
};

// With what another process needs to map the same pages.
struct SharedMemory {
  Mapping mapping;
  FileDescriptor file;
  std::uint64_t offset = 0;
};

}  // namespace sidelane::core
