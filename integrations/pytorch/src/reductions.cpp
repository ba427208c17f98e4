// The collectives that reduce.
//
// The engine rounds a 16-bit float after each addition, which loses bits with more than two ranks. So small
// tensors travel as float32. Large ones travel as they are, each part to the rank that then sums it in
// float32, which moves no more bytes than a ring does.
#include <map>
#include <numeric>

#include "collectives.hpp"

namespace sidelane::pytorch {
namespace {

using c10d::ReduceOp;

constexpr std::size_t most_widened_bytes = 64 << 10;

std::optional<Type> native_type(at::ScalarType type) {
  switch (type) {
    case at::kBool: return Type::boolean;
    case at::kChar: return Type::int8;
    case at::kShort: return Type::int16;
    case at::kInt: return Type::int32;
    case at::kLong: return Type::int64;
    case at::kByte: return Type::uint8;
    case at::kUInt16: return Type::uint16;
    case at::kUInt32: return Type::uint32;
    case at::kUInt64: return Type::uint64;
    case at::kHalf: return Type::float16;
    case at::kBFloat16: return Type::bfloat16;
    case at::kFloat: return Type::float32;
    case at::kDouble: return Type::float64;
    default: return std::nullopt;
  }
}

class Reduction {
 public:
  Reduction(Plan& plan, const at::Tensor& tensor, const ReduceOp& op)
      : plan_(plan), op_(op), type_(c10::toRealValueType(tensor.scalar_type())) {
    Plan::require_dense(tensor);
    const bool is_floating = at::isFloatingType(type_);
    const bool is_bitwise = op.op_ == ReduceOp::BAND || op.op_ == ReduceOp::BOR || op.op_ == ReduceOp::BXOR;
    const bool can_divide = type_ != at::kBool && !c10::isBarebonesUnsignedType(type_);
    const bool is_defined = (native_type(type_) || c10::isFloat8Type(type_)) && op.op_ < ReduceOp::UNUSED &&
                            (adds() || !tensor.is_complex()) && !(is_floating && is_bitwise) &&
                            (is_floating || op.op_ != ReduceOp::PREMUL_SUM) &&
                            (can_divide || op.op_ != ReduceOp::AVG);
    static constexpr std::array names{"SUM",  "AVG", "PRODUCT", "MIN",        "MAX",
                                      "BAND", "BOR", "BXOR",    "PREMUL_SUM", "UNUSED"};
    plan.require(is_defined, "ReduceOp.", names.at(op.op_), " is not defined on ", tensor.scalar_type());

    const bool rounds_twice = plan.size > 2 && (adds() || op.op_ == ReduceOp::PRODUCT);
    const bool may_overflow = plan.size > 1 && type_ == at::kHalf && op.op_ == ReduceOp::AVG;
    const bool is_narrow = type_ == at::kHalf || type_ == at::kBFloat16;
    sums_apart_ =
        is_narrow && (rounds_twice || may_overflow) && (op.op_ == ReduceOp::SUM || op.op_ == ReduceOp::AVG);
    if (c10::isFloat8Type(type_) || (is_narrow && (rounds_twice || may_overflow))) type_ = at::kFloat;
  }

  // Whether a tensor of this size had better travel as it is, and be given to sum_apart().
  [[nodiscard]] bool sums_apart(std::size_t bytes) const { return sums_apart_ && bytes > most_widened_bytes; }
  // `parts` has a contiguous tensor for each rank, and `result` may be among them.
  void sum_apart(const Tensors& parts, const at::Tensor& result) const {
    const at::Tensor rows = plan_.scratch({plan_.size, result.numel()}, result.scalar_type());
    const Plan::Scattered sent = plan_.scattered(parts);
    const Plan::Scattered received = plan_.scattered(rows.unbind());
    const auto sum_rows = [rows, flat = result.view(-1), averages = op_.op_ == ReduceOp::AVG] {
      constexpr std::int64_t fits_in_cache = 16 << 10;
      for (std::int64_t first = 0; first < flat.numel(); first += fits_in_cache) {
        const at::Tensor sum = rows.slice(1, first, first + fits_in_cache).sum(0, false, at::kFloat);
        flat.slice(0, first, first + fits_in_cache).copy_(averages ? sum.div_(rows.size(0)) : sum);
      }
    };
    plan_.add(alltoallv(as_input(sent.buffer), sent.blocks, received.buffer, received.blocks), sum_rows);
  }

  // As Plan's, in the type that the engine reduces.
  [[nodiscard]] at::Tensor read(const at::Tensor& tensor) const {
    const at::Tensor usable = plan_.read(real(tensor), type_);
    return op_.op_ == ReduceOp::PREMUL_SUM ? plan_.read(usable.mul(factor())) : usable;
  }
  [[nodiscard]] at::Tensor write(const at::Tensor& tensor) const {
    return divided(plan_.write(real(tensor), type_));
  }
  [[nodiscard]] at::Tensor update(const at::Tensor& tensor) const {
    const at::Tensor usable = divided(plan_.update(real(tensor), type_));
    return op_.op_ == ReduceOp::PREMUL_SUM ? usable.mul_(factor()) : usable;
  }

  static at::Tensor real(const at::Tensor& tensor) {
    return tensor.is_complex() ? at::view_as_real(tensor) : tensor;
  }
  [[nodiscard]] Type native() const { return *native_type(type_); }
  [[nodiscard]] Output elements_of(const at::Tensor& tensor) const {
    return {tensor.data_ptr(), tensor.numel(), native()};
  }
  [[nodiscard]] Op op() const {
    const bool is_bool = type_ == at::kBool;
    switch (op_.op_) {
      case ReduceOp::AVG: return at::isFloatingType(type_) ? Op::avg : Op::sum;
      case ReduceOp::PRODUCT: return is_bool ? Op::land : Op::prod;
      case ReduceOp::MIN: return is_bool ? Op::land : Op::min;
      case ReduceOp::MAX: return is_bool ? Op::lor : Op::max;
      case ReduceOp::BAND: return is_bool ? Op::land : Op::band;
      case ReduceOp::BOR: return is_bool ? Op::lor : Op::bor;
      case ReduceOp::BXOR: return is_bool ? Op::lxor : Op::bxor;
      default: return is_bool ? Op::lor : Op::sum;
    }
  }

 private:
  [[nodiscard]] bool adds() const {
    return op_.op_ == ReduceOp::SUM || op_.op_ == ReduceOp::AVG || op_.op_ == ReduceOp::PREMUL_SUM;
  }
  [[nodiscard]] double factor() const {
    const auto* given = dynamic_cast<const c10d::NCCLPreMulSumSupplement*>(op_.supplement_.get());
    plan_.require(given != nullptr, "ReduceOp.PREMUL_SUM has no factor");
    return given->tensor_factor.defined() ? given->tensor_factor.item<double>() : given->double_factor;
  }
  // The engine averages only floating-point numbers.
  [[nodiscard]] at::Tensor divided(const at::Tensor& result) const {
    if (op_.op_ == ReduceOp::AVG && op() == Op::sum)
      plan_.afterwards([result, ranks = plan_.size] { result.div_(ranks, "trunc"); });
    return result;
  }

  Plan& plan_;
  const ReduceOp& op_;
  at::ScalarType type_;
  bool sums_apart_ = false;
};

}  // namespace

void plan_all_reduce(Plan& plan, const at::Tensor& tensor, const ReduceOp& op) {
  const Reduction reduction(plan, tensor, op);
  if (!reduction.sums_apart(tensor.nbytes()))
    return plan.add(allreduce(in_place, reduction.elements_of(reduction.update(tensor)), reduction.op()));
  const at::Tensor real = Reduction::real(tensor);
  const Tensors parts = plan.update(real, real.scalar_type()).view(-1).tensor_split(plan.size);
  reduction.sum_apart(parts, parts[plan.rank]);
  const auto [buffer, blocks] = plan.scattered(parts);
  plan.add(allgatherv(in_place, buffer, blocks));
}

// Tensors of one dtype go as one.
void plan_all_reduce(Plan& plan, const Tensors& tensors, const ReduceOp& op) {
  std::map<at::ScalarType, Tensors> by_type;
  for (const at::Tensor& tensor : tensors) {
    Plan::require_dense(tensor);
    by_type[tensor.scalar_type()].push_back(tensor);
  }
  plan.require_on_gloo(by_type.size() == 1);
  for (const auto& [type, alike] : by_type) {
    std::vector<std::int64_t> counts;
    for (const at::Tensor& tensor : alike) counts.push_back(tensor.numel());
    const at::Tensor flat =
        plan.scratch(std::accumulate(counts.begin(), counts.end(), std::int64_t{0}), type);
    Tensors parts = flat.split_with_sizes(counts);
    for (std::size_t i = 0; i < parts.size(); ++i) parts[i] = parts[i].view(alike[i].sizes()).copy_(alike[i]);
    plan.afterwards([parts, given = alike] {
      for (std::size_t i = 0; i < parts.size(); ++i) given[i].copy_(parts[i]);
    });
    plan_all_reduce(plan, flat, op);
  }
}

void plan_reduce(Plan& plan, const at::Tensor& tensor, const ReduceOp& op, std::int64_t root) {
  plan.require_rank(root, "destination");
  const Reduction reduction(plan, tensor, op);
  const auto to = static_cast<int>(root);
  plan.add(plan.rank == root
               ? reduce(in_place, reduction.elements_of(reduction.update(tensor)), reduction.op(), to)
               : reduce(as_input(reduction.elements_of(reduction.read(tensor))), {}, reduction.op(), to));
}

void plan_reduce_scatter(Plan& plan, const at::Tensor& output, const Tensors& inputs, const ReduceOp& op) {
  const Reduction reduction(plan, output, op);
  require_parts(plan, inputs, output);
  std::size_t bytes = 0;
  for (const at::Tensor& input : inputs) {
    Plan::require_dense(input);
    bytes += input.nbytes();
  }
  Tensors parts;
  if (reduction.sums_apart(bytes)) {
    for (const at::Tensor& input : inputs) parts.push_back(plan.read(Reduction::real(input)));
    return reduction.sum_apart(parts, plan.write(Reduction::real(output)));
  }
  const at::Tensor result = reduction.write(output);
  for (const at::Tensor& input : inputs) parts.push_back(plan.read_beside(reduction.read(input), result));
  const auto [buffer, blocks] = plan.scattered(parts, reduction.native());
  plan.add(reduce_scatter(as_input(buffer), blocks, reduction.elements_of(result), reduction.op()));
}

void plan_reduce_scatter(Plan& plan, const at::Tensor& output, const at::Tensor& input, const ReduceOp& op) {
  const Reduction reduction(plan, input, op);
  Plan::require_dense(output);
  require_parts(plan, input, output);
  if (reduction.sums_apart(input.nbytes()))
    return plan_reduce_scatter(plan, output, plan.read(input).view(-1).tensor_split(plan.size), op);
  const at::Tensor result = reduction.write(output);
  const at::Tensor terms = plan.read_beside(reduction.read(input), result);
  plan.add(reduce_scatter_block(as_input(reduction.elements_of(terms)), reduction.elements_of(result),
                                reduction.op()));
}

}  // namespace sidelane::pytorch
