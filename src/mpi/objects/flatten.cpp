#include "mpi/objects/flatten.hpp"

#include <vector>

#include "datatype/types.hpp"
#include "mpi/abi/predefined.hpp"

namespace sidelane::mpi {
namespace {

using core::Layout;

// A constructor's arguments, read in the order of its parameters.
class Contents {
 public:
  explicit Contents(MPI_Datatype type) {
    // A library that has large counts refuses the older call for a type that was made with them.
    static const bool has_large_counts = find_symbol("PMPI_Type_get_envelope_c") != nullptr;
    std::vector<MPI_Datatype> types = has_large_counts ? decode_large(type) : decode(type);
    for (std::size_t i = 0; i < types.size(); ++i) {
      parts.push_back(i > 0 && types[i] == types[i - 1] ? parts.back() : flatten(types[i]));
    }
    for (std::size_t i = 0; i < types.size(); ++i) {
      if (!parts[i].is_predefined) LIBRARY(MPI_Type_free)(&types[i]);
    }
  }

  [[nodiscard]] int combiner() const { return combiner_; }

  std::int64_t integer() { return integers_.at(next_integer_++); }
  // The large-count constructors keep counts and addresses in an array of their own.
  std::int64_t count() { return large_.empty() ? integer() : large_.at(next_large_++); }
  std::int64_t address() { return large_.empty() ? addresses_.at(next_address_++) : count(); }

  std::vector<std::int64_t> list(std::int64_t length, std::int64_t (Contents::*read)()) {
    std::vector<std::int64_t> values(length);
    for (std::int64_t& value : values) value = (this->*read)();
    return values;
  }

  std::vector<Datatype> parts;

 private:
  // Both return the types among the arguments.
  std::vector<MPI_Datatype> decode(MPI_Datatype type) {
    std::array<int, 3> n{};
    check(LIBRARY(MPI_Type_get_envelope)(type, n.data(), &n[1], &n[2], &combiner_), "decode a datatype");
    if (combiner_ == MPI_COMBINER_NAMED) return {};
    integers_.resize(n[0]);
    addresses_.resize(n[1]);
    std::vector<MPI_Datatype> types(n[2]);
    check(LIBRARY(MPI_Type_get_contents)(type, n[0], n[1], n[2], integers_.data(), addresses_.data(),
                                         types.data()),
          "decode a datatype");
    return types;
  }
  std::vector<MPI_Datatype> decode_large(MPI_Datatype type) {
    std::array<MPI_Count, 4> n{};
    check(LIBRARY(MPI_Type_get_envelope_c)(type, n.data(), &n[1], &n[2], &n[3], &combiner_),
          "decode a datatype");
    if (combiner_ == MPI_COMBINER_NAMED) return {};
    integers_.resize(n[0]);
    addresses_.resize(n[1]);
    large_.resize(n[2]);
    std::vector<MPI_Datatype> types(n[3]);
    check(LIBRARY(MPI_Type_get_contents_c)(type, n[0], n[1], n[2], n[3], integers_.data(), addresses_.data(),
                                           large_.data(), types.data()),
          "decode a datatype");
    return types;
  }

  int combiner_ = 0;
  std::vector<int> integers_;
  std::vector<MPI_Aint> addresses_;
  std::vector<MPI_Count> large_;
  std::size_t next_integer_ = 0;
  std::size_t next_address_ = 0;
  std::size_t next_large_ = 0;
};

Layout::Shared repeated(std::int64_t at, std::int64_t count, std::int64_t stride,
                        const Layout::Shared& element) {
  auto layout = std::make_shared<Layout>();
  layout->append(at, count, stride, element);
  return layout;
}

Layout::Shared strided(Contents& arguments) {
  const Datatype& old = arguments.parts[0];
  const std::int64_t count = arguments.count();
  const std::int64_t length = arguments.count();
  const std::int64_t stride =
      arguments.combiner() == MPI_COMBINER_VECTOR ? arguments.count() * old.extent : arguments.address();
  return repeated(0, count, stride, repeated(0, length, old.extent, old.layout));
}

// The four indexed forms, and struct.
Layout::Shared listed(Contents& arguments) {
  const int combiner = arguments.combiner();
  const bool one_length = combiner == MPI_COMBINER_INDEXED_BLOCK || combiner == MPI_COMBINER_HINDEXED_BLOCK;
  const bool in_elements = combiner == MPI_COMBINER_INDEXED || combiner == MPI_COMBINER_INDEXED_BLOCK;
  const std::int64_t count = arguments.count();
  const std::vector<std::int64_t> lengths = arguments.list(one_length ? 1 : count, &Contents::count);
  auto layout = std::make_shared<Layout>();
  for (std::int64_t i = 0; i < count; ++i) {
    const Datatype& old = arguments.parts[combiner == MPI_COMBINER_STRUCT ? i : 0];
    const std::int64_t at = in_elements ? arguments.count() * old.extent : arguments.address();
    layout->append(at, lengths[one_length ? 0 : i], old.extent, old.layout);
  }
  return layout;
}

// Builds an array's selection from the fastest dimension outwards. `select` is given a dimension, the layout
// of one of its elements and their stride.
Layout::Shared by_dimension(const Datatype& old, std::span<const std::int64_t> sizes, std::int64_t order,
                            const auto& select) {
  Layout::Shared layout = old.layout;
  std::int64_t stride = old.extent;
  for (std::size_t i = 0; i < sizes.size(); ++i) {
    const std::size_t dimension = order == MPI_ORDER_FORTRAN ? i : sizes.size() - 1 - i;
    layout = select(dimension, layout, stride);
    stride *= sizes[dimension];
  }
  return layout;
}

Layout::Shared subarray(Contents& arguments) {
  const std::int64_t dimensions = arguments.integer();
  const auto sizes = arguments.list(dimensions, &Contents::count);
  const auto lengths = arguments.list(dimensions, &Contents::count);
  const auto starts = arguments.list(dimensions, &Contents::count);
  return by_dimension(arguments.parts[0], sizes, arguments.integer(),
                      [&](std::size_t d, const Layout::Shared& inner, std::int64_t stride) {
                        return repeated(starts[d] * stride, lengths[d], stride, inner);
                      });
}

// Every distribution is block-cyclic with some block length.
Layout::Shared darray(Contents& arguments) {
  arguments.integer();  // the number of processes
  std::int64_t rank = arguments.integer();
  const std::int64_t dimensions = arguments.integer();
  const auto sizes = arguments.list(dimensions, &Contents::count);
  const auto distributions = arguments.list(dimensions, &Contents::integer);
  const auto lengths = arguments.list(dimensions, &Contents::integer);
  const auto processes = arguments.list(dimensions, &Contents::integer);
  std::vector<std::int64_t> coordinates(dimensions);
  for (std::int64_t d = dimensions - 1; d >= 0; rank /= processes[d--]) coordinates[d] = rank % processes[d];

  return by_dimension(
      arguments.parts[0], sizes, arguments.integer(),
      [&](std::size_t d, const Layout::Shared& inner, std::int64_t stride) {
        std::int64_t length = lengths[d];
        if (distributions[d] == MPI_DISTRIBUTE_NONE || length == MPI_DISTRIBUTE_DFLT_DARG) {
          length =
              distributions[d] == MPI_DISTRIBUTE_CYCLIC ? 1 : (sizes[d] + processes[d] - 1) / processes[d];
        }
        const std::int64_t period = length * processes[d];
        const std::int64_t first = coordinates[d] * length;
        const std::int64_t whole = sizes[d] < first + length ? 0 : (sizes[d] - first - length) / period + 1;
        const std::int64_t rest = first + whole * period;
        auto layout = std::make_shared<Layout>();
        layout->append(first * stride, whole, period * stride, repeated(0, length, stride, inner));
        layout->append(rest * stride, std::max<std::int64_t>(sizes[d] - rest, 0), stride, inner);
        return layout;
      });
}

Layout::Shared derived_layout(Contents& arguments) try {
  const auto is_opaque = [](const Datatype& part) { return !part.layout; };
  if (std::any_of(arguments.parts.begin(), arguments.parts.end(), is_opaque)) return nullptr;
  switch (arguments.combiner()) {
    case MPI_COMBINER_DUP:
    case MPI_COMBINER_RESIZED: return arguments.parts[0].layout;
    case MPI_COMBINER_CONTIGUOUS:
      return repeated(0, arguments.count(), arguments.parts[0].extent, arguments.parts[0].layout);
    case MPI_COMBINER_VECTOR:
    case MPI_COMBINER_HVECTOR: return strided(arguments);
    case MPI_COMBINER_INDEXED:
    case MPI_COMBINER_HINDEXED:
    case MPI_COMBINER_INDEXED_BLOCK:
    case MPI_COMBINER_HINDEXED_BLOCK:
    case MPI_COMBINER_STRUCT: return listed(arguments);
    case MPI_COMBINER_SUBARRAY: return subarray(arguments);
    case MPI_COMBINER_DARRAY: return darray(arguments);
    default: return nullptr;
  }
} catch (const std::out_of_range&) {
  return nullptr;  // the library has reported other arguments than the standard lists
}

std::optional<Type> fortran_kind(Contents& arguments, std::int64_t bytes) {
  if (arguments.combiner() == MPI_COMBINER_F90_INTEGER) return sized_type(TypeGroup::signed_integer, bytes);
  const bool is_real = arguments.combiner() == MPI_COMBINER_F90_REAL;
  const std::optional<Type> type = sized_type(is_real ? TypeGroup::real : TypeGroup::complex, bytes);
  // Two kinds take 16 bytes on x86; the precision tells them apart.
  if (arguments.integer() > std::numeric_limits<long double>::digits10) return type;
  if (type == Type::float128) return Type::long_double;
  return type == Type::complex_float128 ? Type::complex_long_double : type;
}

void describe_predefined(MPI_Datatype handle, Contents& arguments, std::int64_t true_extent, Datatype& type) {
  type.element = arguments.combiner() == MPI_COMBINER_NAMED ? element_type(handle, type.size)
                                                            : fortran_kind(arguments, type.size);
  auto layout = std::make_shared<Layout>();
  if (type.element) {
    const core::TypeTraits& element = core::traits(*type.element);
    layout->append(0, element.value_bytes);
    layout->append(element.index_offset, element.packed - element.value_bytes);
  } else if (type.size == true_extent) {
    layout->append(0, type.size);
  }
  type.layout = layout;
}

}  // namespace

Datatype flatten(MPI_Datatype type) {
  MPI_Count size = 0;
  MPI_Count lb = 0;
  MPI_Count extent = 0;
  MPI_Count true_lb = 0;
  MPI_Count true_extent = 0;
  check(LIBRARY(MPI_Type_size_x)(type, &size), "measure a datatype");
  check(LIBRARY(MPI_Type_get_extent_x)(type, &lb, &extent), "measure a datatype");
  check(LIBRARY(MPI_Type_get_true_extent_x)(type, &true_lb, &true_extent), "measure a datatype");
  Contents arguments(type);
  const int combiner = arguments.combiner();
  Datatype result{size, extent, true_lb, true_extent};
  result.is_predefined = combiner == MPI_COMBINER_NAMED || combiner == MPI_COMBINER_F90_INTEGER ||
                         combiner == MPI_COMBINER_F90_REAL || combiner == MPI_COMBINER_F90_COMPLEX;
  if (result.is_predefined) {
    describe_predefined(type, arguments, true_extent, result);
  } else {
    result.layout = size == 0 ? std::make_shared<Layout>() : derived_layout(arguments);
    const auto& parts = arguments.parts;
    const auto alike = [&](const Datatype& part) { return part.element == parts[0].element; };
    if (!parts.empty() && std::all_of(parts.begin(), parts.end(), alike)) result.element = parts[0].element;
  }
  if (result.layout && static_cast<std::int64_t>(result.layout->size()) != size) result.layout = nullptr;
  result.is_contiguous = result.layout && size > 0 && size == extent && result.layout->locate(0, size) == 0;
  return result;
}

}  // namespace sidelane::mpi
