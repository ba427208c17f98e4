#include "buffer.hpp"

#include <algorithm>
#include <cstring>

#include "verdict.hpp"

namespace generator {
namespace {

template <class Type>
void store(unsigned char* place, uint64_t value) {
  const auto typed = static_cast<Type>(value);
  std::memcpy(place, &typed, sizeof typed);
}

template <class Type>
uint64_t load(const unsigned char* place) {
  Type typed{};
  std::memcpy(&typed, place, sizeof typed);
  return typed >= 0 && typed < static_cast<Type>(UINT64_MAX / 2) ? static_cast<uint64_t>(typed) : UINT64_MAX;
}

}  // namespace

Element Element::named(const std::string& name) {
  if (name == "char") return {MPI_UNSIGNED_CHAR, 1, 3, false};
  if (name == "int") return {MPI_INT, 4, 24, false};
  if (name == "long") return {MPI_INT64_T, 8, 53, false};
  if (name == "float") return {MPI_FLOAT, 4, 24, true};
  if (name == "double") return {MPI_DOUBLE, 8, 53, true};
  fail("there is no type " + name);
}

Buffer::Buffer(const Element& element, Layout layout)
    : element_(element),
      extent_(element.size * (layout.is_strided ? 2 : 1)),
      counts_(std::move(layout.counts)) {
  // MPI wants arrays also from a rank that has no blocks.
  if (counts_.empty()) counts_.push_back(0);
  const std::size_t blocks = counts_.size();
  offsets_.resize(blocks);
  int end = 0;
  for (std::size_t place = 0; place < blocks; ++place) {
    const std::size_t block = layout.is_scattered ? blocks - 1 - place : place;
    offsets_[block] = end;
    end += counts_[block] + (layout.is_scattered ? 1 : 0);
  }
  for (const int offset : offsets_) byte_offsets_.push_back(offset * extent_);
  wide_offsets_.assign(byte_offsets_.begin(), byte_offsets_.end());
  bytes_.resize(2 * guard_bytes + end * extent_);

  MPI_Datatype type = element.type;
  if (layout.is_strided) {
    MPI_Type_create_resized(element.type, 0, extent_, &type);
    MPI_Type_commit(&type);
  }
  types_.assign(blocks, type);
  if (layout.is_whole && count() > 0) {
    MPI_Type_contiguous(count(), type, &whole_);
    MPI_Type_commit(&whole_);
  }
}

Buffer::~Buffer() {
  if (whole_ != MPI_DATATYPE_NULL) MPI_Type_free(&whole_);
  if (type() != element_.type) MPI_Type_free(types_.data());
}

void Buffer::clear() { std::memset(bytes_.data(), 0xa5, bytes_.size()); }

void Buffer::set(int block, int index, uint64_t value) {
  unsigned char* place = &bytes_[position(block, index)];
  switch (element_.size) {
    case 1: return store<uint8_t>(place, value);
    case 4: return element_.is_floating ? store<float>(place, value) : store<uint32_t>(place, value);
    default: return element_.is_floating ? store<double>(place, value) : store<uint64_t>(place, value);
  }
}

uint64_t Buffer::get(int block, int index) const {
  const unsigned char* place = &bytes_[position(block, index)];
  if (element_.is_floating) return element_.size == 4 ? load<float>(place) : load<double>(place);
  uint64_t value = 0;
  std::memcpy(&value, place, element_.size);
  return value;
}

void Buffer::require_equal(const Buffer& expected, const std::string& name) const {
  if (bytes_ == expected.bytes_) return;
  const auto [found, wanted] = std::mismatch(bytes_.begin(), bytes_.end(), expected.bytes_.begin());
  fail("byte " + std::to_string(found - bytes_.begin() - guard_bytes) + " of the " + name + " is " +
       std::to_string(*found) + ", not " + std::to_string(*wanted));
}

}  // namespace generator
