// A program's send or receive buffer, and the packed copy that stands in for it where the engine cannot go.
#pragma once

#include <vector>

#include "mpi/objects/flatten.hpp"

namespace sidelane::mpi {

struct TypedBlock {
  std::int64_t address;
  std::int64_t count;
  MPI_Datatype handle;
  const Datatype* type;
};

// Whether only the library can move these: device memory, or a datatype without a layout.
bool needs_library(std::span<const TypedBlock> blocks);
void lay_out(std::span<const TypedBlock> blocks, core::Layout& layout);

class StagedBuffer {
 public:
  explicit StagedBuffer(std::span<const TypedBlock> blocks);

  std::span<std::byte> copy() { return copy_; }
  void read_user(std::span<std::byte> into) const;
  void write_user();

 private:
  struct FreeType {
    void operator()(MPI_Datatype* type) const;
  };
  // The type is our own, since the program may free its type at once.
  struct LibraryBlock {
    std::int64_t address;
    std::int64_t count;
    std::int64_t size;
    std::int64_t extent;
    std::unique_ptr<MPI_Datatype, FreeType> type;
  };

  void for_each_part(std::span<std::byte> packed, const auto& move) const;

  std::vector<std::byte> copy_;
  core::Layout layout_;
  std::vector<LibraryBlock> library_blocks_;
};

}  // namespace sidelane::mpi
