// A call's buffer: blocks of elements, with guard bytes around and between them.
#pragma once

#include <mpi.h>

#include <span>

#include "step.hpp"

namespace generator {

struct Element {
  static Element named(const std::string& name);

  MPI_Datatype type;
  int size;
  int term_bits;  // of a reduction's operands: integer sums stay exact, and floating ones are rounded
  bool is_floating;
};

class Buffer {
 public:
  struct Layout {
    std::vector<int> counts;
    bool is_scattered = false;  // the blocks lie in reverse order, with gaps
    bool is_strided = false;    // a derived type leaves a gap after each element
    bool is_whole = false;      // a regular block is one element of a derived type
  };

  Buffer(const Element& element, Layout layout);
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer();

  // As MPI takes them.
  void* data() { return &bytes_[guard_bytes]; }
  int count() const { return counts_[0]; }
  int block_count() const { return whole_ == MPI_DATATYPE_NULL ? count() : 1; }
  MPI_Datatype block_type() const { return whole_ == MPI_DATATYPE_NULL ? type() : whole_; }
  MPI_Datatype type() const { return types_[0]; }
  const int* counts() const { return counts_.data(); }
  const int* offsets() const { return offsets_.data(); }
  const int* byte_offsets() const { return byte_offsets_.data(); }
  const MPI_Aint* wide_offsets() const { return wide_offsets_.data(); }
  const MPI_Datatype* types() const { return types_.data(); }

  void clear();
  // Elements are whole numbers, also the floating ones.
  void set(int block, int index, uint64_t value);
  uint64_t get(int block, int index) const;

  std::span<const unsigned char> bytes() const { return bytes_; }
  // Fails unless every byte is as in the other, which has the same layout.
  void require_equal(const Buffer& expected, const std::string& name) const;

 private:
  static constexpr int guard_bytes = 64;

  std::size_t position(int block, int index) const {
    return guard_bytes + byte_offsets_[block] + index * extent_;
  }

  Element element_;
  int extent_;
  std::vector<int> counts_;
  std::vector<int> offsets_;
  std::vector<int> byte_offsets_;
  std::vector<MPI_Aint> wide_offsets_;
  std::vector<MPI_Datatype> types_;
  MPI_Datatype whole_ = MPI_DATATYPE_NULL;
  std::vector<unsigned char> bytes_;
};

}  // namespace generator
