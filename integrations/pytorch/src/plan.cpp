#include "plan.hpp"

#include <algorithm>

namespace sidelane::pytorch {
namespace {

std::intptr_t start_of(const at::Tensor& tensor) {
  return reinterpret_cast<std::intptr_t>(tensor.const_data_ptr());
}
std::intptr_t end_of(const at::Tensor& tensor) {
  return start_of(tensor) + static_cast<std::intptr_t>(tensor.nbytes());
}

bool is_usable(const at::Tensor& tensor, at::ScalarType type) {
  return tensor.is_cpu() && tensor.scalar_type() == type && tensor.is_contiguous() && !tensor.is_conj() &&
         !tensor.is_neg() && start_of(tensor) % tensor.element_size() == 0;
}

}  // namespace

Output bytes_of(const at::Tensor& tensor) {
  return {tensor.data_ptr(), static_cast<std::int64_t>(tensor.nbytes()), Type::byte};
}

Tensors joined(const Lists& lists) {
  Tensors all;
  for (const Tensors& list : lists) all.insert(all.end(), list.begin(), list.end());
  return all;
}

void Plan::require_shapes_on_gloo(const Tensors& list, const at::Tensor& like) const {
  for (const at::Tensor& tensor : list) require_on_gloo(tensor.sizes() == like.sizes());
}

void Plan::require_rank(std::int64_t other, const char* role) const {
  require(other >= 0 && other < size, "the ", role, " is ", other, ", but the group's ranks are 0 to ",
          size - 1);
}

void Plan::require_alike(const at::Tensor& a, const at::Tensor& b) const {
  require(a.scalar_type() == b.scalar_type(), "its tensors must have one dtype, but have ", a.scalar_type(),
          " and ", b.scalar_type());
}

// A tensor on a GPU is not left to Gloo, which lets it meet a CPU tensor on another rank.
void Plan::require_dense(const at::Tensor& tensor) {
  if (tensor.layout() != at::kStrided || tensor.is_nested() || tensor.is_quantized() || tensor.is_meta())
    throw LeftToGloo();
}

at::Tensor Plan::scratch(at::IntArrayRef sizes, at::ScalarType type) {
  return kept_.emplace_back(at::empty(sizes, at::TensorOptions(type)));
}

at::Tensor Plan::read(const at::Tensor& tensor, at::ScalarType type) {
  require_dense(tensor);
  return is_usable(tensor, type) ? kept_.emplace_back(tensor) : scratch(tensor.sizes(), type).copy_(tensor);
}

at::Tensor Plan::write(const at::Tensor& tensor, at::ScalarType type) {
  require_dense(tensor);
  if (is_usable(tensor, type)) return kept_.emplace_back(tensor);
  at::Tensor copy = scratch(tensor.sizes(), type);
  if (!tensor.is_cpu()) copy.copy_(tensor);  // waits for the caller's stream, which may still use the tensor
  afterwards([tensor, copy] { tensor.copy_(copy); });
  return copy;
}

at::Tensor Plan::update(const at::Tensor& tensor, at::ScalarType type) {
  const at::Tensor usable = write(tensor, type);
  return usable.is_same(tensor) || !tensor.is_cpu() ? usable : usable.copy_(tensor);
}

at::Tensor Plan::read_beside(const at::Tensor& tensor, at::TensorList outputs) {
  const at::Tensor input = read(tensor);
  const auto overlaps = [&](const at::Tensor& output) {
    return start_of(input) < end_of(output) && start_of(output) < end_of(input);
  };
  return std::any_of(outputs.begin(), outputs.end(), overlaps) ? kept_.emplace_back(input.clone()) : input;
}

Plan::Scattered Plan::scattered(at::TensorList tensors, Type type) {
  const at::Tensor* first = nullptr;
  std::intptr_t end = 0;
  for (const at::Tensor& tensor : tensors) {
    if (tensor.numel() == 0) continue;
    if (first == nullptr || start_of(tensor) < start_of(*first)) first = &tensor;
    end = std::max(end, end_of(tensor));
  }
  std::vector<Block>& blocks = blocks_.emplace_back(tensors.size());
  if (first == nullptr) return {{nullptr, 0, type}, blocks};
  const std::int64_t element = type == Type::byte ? 1 : first->element_size();
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    const std::int64_t count = static_cast<std::int64_t>(tensors[i].nbytes()) / element;
    if (count > 0) blocks[i] = {(start_of(tensors[i]) - start_of(*first)) / element, count};
  }
  return {{first->data_ptr(), (end - start_of(*first)) / element, type}, blocks};
}

bool Plan::has_work_afterwards() const {
  return !actions_.empty() ||
         std::any_of(stages.begin(), stages.end(), [](const Stage& stage) { return bool(stage.then); });
}

void Plan::finish() {
  for (auto action = actions_.rbegin(); action != actions_.rend(); ++action) (*action)();
}

std::string Plan::title() const {
  std::string_view call = name;
  // Gloo has one name for all forms of a collective.
  for (const std::string_view form : {"_coalesced", "_single"}) {
    if (replaces_gloo && call.ends_with(form)) call.remove_suffix(form.size());
  }
  if (replaces_gloo && kind == c10d::OpType::RECVANYSOURCE) call = "recvAnySource";
  return std::string(replaces_gloo ? "gloo:" : "sidelane:").append(call);
}

std::string Plan::failure(const std::string& cause) const {
  const Tensors tensors = inputs.empty() ? joined(results) : inputs;
  const std::string subject =
      tensors.empty() ? "" : c10::str(" of ", tensors[0].scalar_type(), tensors[0].sizes());
  return c10::str(name, subject, " failed on rank ", rank, " of the group: ", cause);
}

}  // namespace sidelane::pytorch
