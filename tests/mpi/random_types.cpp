#include "mpi/random_types.hpp"

#include <array>
#include <numeric>

namespace sidelane::test {
namespace {

constexpr MPI_Aint int_bytes = sizeof(int);

class Maker {
 public:
  Maker(std::mt19937_64& random, int depth) : random_(random), depth_(depth) {}

  // `outer` runs of `inner` elements of an older type.
  IntType make(int ints) {
    outer_ = divisor(ints);
    inner_ = divisor(ints / outer_);
    old_ = random_type(random_, ints / outer_ / inner_, depth_ - 1);
    constexpr std::array ways{&Maker::contiguous, &Maker::vector,   &Maker::indexed,
                              &Maker::structure,  &Maker::subarray, &Maker::darray};
    (this->*ways.at(below(ways.size())))();
    made_.handle = owned(handle_);
    settle_extent();
    return made_;
  }

 private:
  int below(std::size_t limit) { return static_cast<int>(random_() % limit); }
  int divisor(int number) {
    int candidate = 1 + below(number);
    while (number % candidate != 0) --candidate;
    return candidate;
  }

  void place(const IntType& type, std::int64_t at, int count) {
    for (int i = 0; i < count; ++i) {
      for (const std::int64_t offset : type.offsets) made_.offsets.push_back(at + i * type.extent + offset);
    }
  }

  void contiguous() {
    place(old_, 0, outer_ * inner_);
    outer_* inner_ == 1 ? MPI_Type_dup(*old_.handle, &handle_)
                        : MPI_Type_contiguous(outer_ * inner_, *old_.handle, &handle_);
  }

  void vector() {
    const int stride = (inner_ + below(3)) * (below(3) == 0 ? -1 : 1);
    for (int i = 0; i < outer_; ++i) place(old_, std::int64_t{i} * stride * old_.extent, inner_);
#if MPI_VERSION >= 4
    if (below(3) == 0) return void(MPI_Type_vector_c(outer_, inner_, stride, *old_.handle, &handle_));
#endif
    below(2) == 0
        ? MPI_Type_vector(outer_, inner_, stride, *old_.handle, &handle_)
        : MPI_Type_create_hvector(outer_, inner_, stride * old_.extent * int_bytes, *old_.handle, &handle_);
  }

  void indexed() {
    const std::vector<int> lengths(outer_, inner_);
    std::vector<int> at(outer_);
    std::vector<MPI_Aint> bytes(outer_);
    for (int i = 0; i < outer_; ++i) at[i] = (i - 1) * (inner_ + 1) + below(2);
    std::shuffle(at.begin(), at.end(), random_);
    for (int i = 0; i < outer_; ++i) {
      place(old_, at[i] * old_.extent, inner_);
      bytes[i] = at[i] * old_.extent * int_bytes;
    }
    switch (below(4)) {
      case 0: MPI_Type_indexed(outer_, lengths.data(), at.data(), *old_.handle, &handle_); break;
      case 1: MPI_Type_create_hindexed(outer_, lengths.data(), bytes.data(), *old_.handle, &handle_); break;
      case 2: MPI_Type_create_indexed_block(outer_, inner_, at.data(), *old_.handle, &handle_); break;
      default: MPI_Type_create_hindexed_block(outer_, inner_, bytes.data(), *old_.handle, &handle_);
    }
  }

  // Of unlike members, the last of them empty.
  void structure() {
    std::vector<IntType> members;
    std::vector<int> lengths(outer_, inner_);
    std::vector<MPI_Aint> bytes;
    std::vector<MPI_Datatype> types;
    std::int64_t next = -below(5);
    for (int i = 0; i < outer_; ++i) {
      const IntType& member =
          members.emplace_back(random_type(random_, static_cast<int>(old_.offsets.size()), depth_ - 1));
      const std::int64_t at = next - *std::min_element(member.offsets.begin(), member.offsets.end());
      place(member, at, inner_);
      bytes.push_back(at * int_bytes);
      types.push_back(*member.handle);
      next += inner_ * member.extent + below(2);
    }
    lengths.push_back(0);
    bytes.push_back(0);
    types.push_back(MPI_INT);
    MPI_Type_create_struct(outer_ + 1, lengths.data(), bytes.data(), types.data(), &handle_);
  }

  // Both array forms are described slowest dimension first, and turned round for Fortran's order.
  template <class... Arrays>
  int order_of(Arrays&... arrays) {
    if (below(2) == 0) return MPI_ORDER_C;
    (std::swap(arrays[0], arrays[1]), ...);
    return MPI_ORDER_FORTRAN;
  }

  void subarray() {
    std::array starts{below(2), below(3)};
    std::array sizes{outer_ + 1, inner_ + 2};
    std::array lengths{outer_, inner_};
    for (int row = 0; row < outer_; ++row)
      place(old_, ((starts[0] + row) * sizes[1] + starts[1]) * old_.extent, inner_);
    const int order = order_of(sizes, lengths, starts);
    MPI_Type_create_subarray(2, sizes.data(), lengths.data(), starts.data(), order, *old_.handle, &handle_);
  }

  // The last of 2 x 2 processes: the lower half of the rows, and every second pair of columns.
  void darray() {
    std::array sizes{2 * outer_, inner_ / 2 * 4 + (inner_ % 2) * 3};
    std::array<int, 2> distributions{MPI_DISTRIBUTE_BLOCK, MPI_DISTRIBUTE_CYCLIC};
    std::array<int, 2> lengths{MPI_DISTRIBUTE_DFLT_DARG, 2};
    for (int cell = outer_ * sizes[1]; cell < sizes[0] * sizes[1]; ++cell) {
      if (cell % sizes[1] % 4 >= 2) place(old_, cell * old_.extent, 1);
    }
    const int order = order_of(sizes, distributions, lengths);
    MPI_Type_create_darray(4, 3, 2, sizes.data(), distributions.data(), lengths.data(),
                           std::array{2, 2}.data(), order, *old_.handle, &handle_);
  }

  void settle_extent() {
    MPI_Aint lb = 0;
    MPI_Aint extent = 0;
    MPI_Type_get_extent(handle_, &lb, &extent);
    made_.extent = extent / int_bytes;
    const auto [low, high] = std::minmax_element(made_.offsets.begin(), made_.offsets.end());
    if (made_.extent > *high - *low && below(4) != 0) return;
    made_.extent = *high - *low + 1 + below(3);
    MPI_Datatype resized{};
    MPI_Type_create_resized(handle_, (*low - below(2)) * int_bytes, made_.extent * int_bytes, &resized);
    made_.handle = owned(resized);
  }

  std::mt19937_64& random_;
  int depth_;
  int outer_ = 1;
  int inner_ = 1;
  IntType old_;
  IntType made_;
  MPI_Datatype handle_{};
};

}  // namespace

std::shared_ptr<MPI_Datatype> owned(MPI_Datatype type) {
  MPI_Type_commit(&type);
  return {new MPI_Datatype(type),
          [](MPI_Datatype* handle) { MPI_Type_free(std::unique_ptr<MPI_Datatype>(handle).get()); }};
}

IntType random_type(std::mt19937_64& random, int ints, int depth) {
  if (ints == 1 && (depth <= 0 || random() % 2 == 0)) return {std::make_shared<MPI_Datatype>(MPI_INT), {0}};
  if (depth > 0) return Maker(random, depth).make(ints);
  MPI_Datatype type{};
  MPI_Type_contiguous(ints, MPI_INT, &type);
  IntType plain{owned(type), std::vector<std::int64_t>(ints), ints};
  std::iota(plain.offsets.begin(), plain.offsets.end(), 0);
  return plain;
}

}  // namespace sidelane::test
