#pragma once

#include "base/copy.hpp"
#include "datatype/layout.hpp"

namespace sidelane::core {

// A buffer of this process, addressed by offsets in its packed stream.
class PackedBuffer {
 public:
  PackedBuffer(std::byte* data = nullptr) : data_(data) {}
  explicit PackedBuffer(const Layout& layout)
      : data_(layout.contiguous()), layout_(data_ == nullptr && layout.size() > 0 ? &layout : nullptr) {}

  [[nodiscard]] PackedBuffer from(std::uint64_t offset) const {
    PackedBuffer rest = *this;
    rest.start_ += offset;
    return rest;
  }
  [[nodiscard]] bool is_contiguous() const { return layout_ == nullptr; }
  // Null unless it is contiguous.
  [[nodiscard]] std::byte* data() const { return data_ == nullptr ? nullptr : data_ + start_; }

  void read(std::uint64_t offset, std::size_t bytes, std::byte* into) const {
    if (layout_ != nullptr) return layout_->pack(start_ + offset, {into, bytes});
    if (bytes > 0) copy_bytes(into, data() + offset, bytes);
  }
  void write(std::uint64_t offset, std::size_t bytes, const std::byte* from) const {
    if (layout_ != nullptr) return layout_->unpack(start_ + offset, {from, bytes});
    if (bytes > 0) copy_bytes(data() + offset, from, bytes);
  }

  // MPI libraries let a program pass its own block of the receive buffer as the send buffer.
  void copy_to(const PackedBuffer& target, std::uint64_t bytes) const {
    if (bytes == 0 || (is_contiguous() && data() == target.data())) return;
    if (is_contiguous()) return target.write(0, bytes, data());
    if (target.is_contiguous()) return read(0, bytes, target.data());
    std::array<std::byte, 4096> bounce;  // NOLINT(*-member-init)
    for (std::uint64_t done = 0; done < bytes; done += bounce.size()) {
      const std::size_t part = std::min<std::uint64_t>(bounce.size(), bytes - done);
      read(done, part, bounce.data());
      target.write(done, part, bounce.data());
    }
  }

 private:
  std::byte* data_;
  const Layout* layout_ = nullptr;  // if it is not contiguous
  std::uint64_t start_ = 0;
};

}  // namespace sidelane::core
