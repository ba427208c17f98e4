#include "mpi/objects/user_buffer.hpp"

#include <climits>

#include "mpi/objects/device.hpp"

namespace sidelane::mpi {

bool needs_library(std::span<const TypedBlock> blocks) {
  return std::any_of(blocks.begin(), blocks.end(), [](const TypedBlock& block) {
    return !block.type->layout || Devices::owns(block.address + block.type->true_lb);
  });
}

void lay_out(std::span<const TypedBlock> blocks, core::Layout& layout) {
  for (const TypedBlock& block : blocks)
    layout.append(block.address, block.count, block.type->extent, block.type->layout);
}

void StagedBuffer::FreeType::operator()(MPI_Datatype* type) const {
  const std::unique_ptr<MPI_Datatype> owned(type);
  if (*type != MPI_DATATYPE_NULL) LIBRARY(MPI_Type_free)(type);
}

StagedBuffer::StagedBuffer(std::span<const TypedBlock> blocks) {
  std::size_t bytes = 0;
  for (const TypedBlock& block : blocks) bytes += block.count * block.type->size;
  copy_.resize(bytes);
  if (!needs_library(blocks)) {
    lay_out(blocks, layout_);
    return;
  }
  const auto new_type = [] {
    return std::unique_ptr<MPI_Datatype, FreeType>(new MPI_Datatype(MPI_DATATYPE_NULL));
  };
  for (const TypedBlock& block : blocks) {
    const Datatype& type = *block.type;
    if (type.size > INT_MAX)
      throw MpiError(MPI_ERR_TYPE,
                     "a datatype of {} bytes is too large for MPI_Pack, which this buffer needs", type.size);
    // Shifted to start at its first byte, so that the library is given a real address and never MPI_BOTTOM.
    const MPI_Aint shift = -type.true_lb;
    const auto shifted = new_type();
    auto own = new_type();
    check(LIBRARY(MPI_Type_create_hindexed_block)(1, 1, &shift, block.handle, shifted.get()),
          "copy a datatype");
    check(LIBRARY(MPI_Type_create_resized)(*shifted, 0, type.extent, own.get()), "copy a datatype");
    check(LIBRARY(MPI_Type_commit)(own.get()), "copy a datatype");
    library_blocks_.push_back(
        {block.address + type.true_lb, block.count, type.size, type.extent, std::move(own)});
  }
}

// In parts whose sizes fit an int.
void StagedBuffer::for_each_part(std::span<std::byte> packed, const auto& move) const {
  for (const LibraryBlock& block : library_blocks_) {
    for (std::int64_t done = 0; done < block.count;) {
      const std::int64_t count = std::min(block.count - done, INT_MAX / block.size);
      const auto bytes = static_cast<int>(count * block.size);
      int position = 0;
      check(move(core::pointer_to(block.address + done * block.extent), static_cast<int>(count), *block.type,
                 packed.data(), bytes, &position),
            "pack or unpack a buffer");
      packed = packed.subspan(bytes);
      done += count;
    }
  }
}

void StagedBuffer::read_user(std::span<std::byte> into) const {
  if (library_blocks_.empty()) return layout_.pack(0, into);
  for_each_part(into, [](void* user, int count, MPI_Datatype type, void* packed, int bytes, int* position) {
    return LIBRARY(MPI_Pack)(user, count, type, packed, bytes, position, MPI_COMM_SELF);
  });
}

void StagedBuffer::write_user() {
  if (library_blocks_.empty()) return layout_.unpack(0, copy_);
  for_each_part(copy_, [](void* user, int count, MPI_Datatype type, void* packed, int bytes, int* position) {
    return LIBRARY(MPI_Unpack)(packed, bytes, position, user, count, type, MPI_COMM_SELF);
  });
}

}  // namespace sidelane::mpi
