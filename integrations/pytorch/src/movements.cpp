// The collectives that only move bytes, and so take any dtype.
#include <numeric>

#include "collectives.hpp"

namespace sidelane::pytorch {
namespace {

Tensors write_all(Plan& plan, const Tensors& tensors) {
  Tensors usable;
  for (const at::Tensor& tensor : tensors) usable.push_back(plan.write(tensor));
  return usable;
}

Plan::Scattered read_all(Plan& plan, const Tensors& tensors, at::TensorList outputs) {
  Tensors usable;
  for (const at::Tensor& tensor : tensors) usable.push_back(plan.read_beside(tensor, outputs));
  return plan.scattered(usable);
}

// In place if the input is this rank's part of the output, as with FSDP.
Input own_part(Plan& plan, const at::Tensor& input, const at::Tensor& output) {
  const at::Tensor usable = plan.read(input);
  if (usable.numel() > 0 &&
      usable.data_ptr() == static_cast<std::byte*>(output.data_ptr()) + plan.rank * usable.nbytes())
    return in_place;
  return as_input(bytes_of(plan.read_beside(usable, output)));
}

void require_equal_parts(const Plan& plan, const at::Tensor& tensor) {
  plan.require(tensor.dim() > 0 && tensor.size(0) % plan.size == 0, "a tensor of shape ", tensor.sizes(),
               " does not divide equally among ", plan.size, " ranks along its first dimension");
}

Plan::Scattered split(Plan& plan, const at::Tensor& tensor, at::IntArrayRef rows) {
  if (rows.empty()) {
    require_equal_parts(plan, tensor);
    return plan.scattered(tensor.tensor_split(plan.size));
  }
  plan.require(std::ssize(rows) == plan.size && tensor.dim() > 0 &&
                   *std::min_element(rows.begin(), rows.end()) >= 0 &&
                   std::accumulate(rows.begin(), rows.end(), std::int64_t{0}) == tensor.size(0),
               "the split sizes ", rows, " do not divide a tensor of shape ", tensor.sizes(), " among ",
               plan.size, " ranks");
  return plan.scattered(tensor.split_with_sizes(rows));
}

}  // namespace

void require_parts(const Plan& plan, const Tensors& list, const at::Tensor& own) {
  std::for_each(list.begin(), list.end(), Plan::require_dense);
  plan.require(std::ssize(list) == plan.size, "a list has ", list.size(), " tensors, but the group has ",
               plan.size, " ranks");
  for (const at::Tensor& tensor : list) plan.require_alike(tensor, own);
  plan.require(list[plan.rank].numel() == own.numel(), "this rank's tensor has shape ", own.sizes(),
               ", but its place in the list has ", list[plan.rank].sizes());
}

void require_parts(const Plan& plan, const at::Tensor& whole, const at::Tensor& own) {
  plan.require_alike(whole, own);
  plan.require(whole.numel() == own.numel() * plan.size, "a tensor of shape ", whole.sizes(),
               " does not hold one of shape ", own.sizes(), " for each of ", plan.size, " ranks");
}

void plan_broadcast(Plan& plan, const at::Tensor& tensor, std::int64_t root) {
  plan.require_rank(root, "source");
  plan.add(
      bcast(bytes_of(plan.rank == root ? plan.read(tensor) : plan.write(tensor)), static_cast<int>(root)));
}

void plan_all_gather(Plan& plan, const Tensors& outputs, const at::Tensor& input) {
  Plan::require_dense(input);
  require_parts(plan, outputs, input);
  plan.require_shapes_on_gloo(outputs, input);
  const Tensors usable = write_all(plan, outputs);
  const auto [buffer, blocks] = plan.scattered(usable);
  plan.add(allgatherv(as_input(bytes_of(plan.read_beside(input, usable))), buffer, blocks));
}

void plan_all_gather(Plan& plan, const at::Tensor& output, const at::Tensor& input) {
  Plan::require_dense(input);
  require_parts(plan, output, input);
  const at::Tensor usable = plan.write(output);
  plan.add(allgather(own_part(plan, input, usable), bytes_of(usable)));
}

void plan_gather(Plan& plan, const Tensors& outputs, const at::Tensor& input, std::int64_t root) {
  Plan::require_dense(input);
  plan.require_rank(root, "destination");
  if (plan.rank == root) require_parts(plan, outputs, input);
  plan.require_shapes_on_gloo(outputs, input);
  const Tensors usable = write_all(plan, outputs);
  const auto [buffer, blocks] = plan.scattered(usable);
  plan.add(
      gatherv(as_input(bytes_of(plan.read_beside(input, usable))), buffer, blocks, static_cast<int>(root)));
}

void plan_gather(Plan& plan, const at::Tensor& output, const at::Tensor& input, std::int64_t root) {
  plan.require_rank(root, "destination");
  if (plan.rank != root)
    return plan.add(gather(as_input(bytes_of(plan.read(input))), {}, static_cast<int>(root)));
  require_parts(plan, output, input);
  const at::Tensor usable = plan.write(output);
  plan.add(gather(own_part(plan, input, usable), bytes_of(usable), static_cast<int>(root)));
}

void plan_scatter(Plan& plan, const at::Tensor& output, const Tensors& inputs, std::int64_t root) {
  plan.require_rank(root, "source");
  const at::Tensor usable = plan.write(output);
  if (plan.rank == root) require_parts(plan, inputs, output);
  plan.require_shapes_on_gloo(inputs, output);
  const auto [buffer, blocks] = read_all(plan, inputs, usable);
  plan.add(scatterv(as_input(buffer), blocks, bytes_of(usable), static_cast<int>(root)));
}

void plan_all_to_all(Plan& plan, const Tensors& outputs, const Tensors& inputs) {
  plan.require(std::ssize(inputs) == plan.size, "the input list has ", inputs.size(),
               " tensors, but the group has ", plan.size, " ranks");
  require_parts(plan, outputs, inputs[plan.rank]);
  require_parts(plan, inputs, outputs[plan.rank]);
  const Tensors usable = write_all(plan, outputs);
  const Plan::Scattered received = plan.scattered(usable);
  const Plan::Scattered sent = read_all(plan, inputs, usable);
  plan.add(alltoallv(as_input(sent.buffer), sent.blocks, received.buffer, received.blocks));
}

void plan_all_to_all(Plan& plan, const at::Tensor& output, const at::Tensor& input,
                     at::IntArrayRef output_rows, at::IntArrayRef input_rows) {
  Plan::require_dense(input);
  plan.require_alike(output, input);
  const at::Tensor to = plan.write(output);
  const at::Tensor from = plan.read_beside(input, to);
  if (output_rows.empty() && input_rows.empty()) {
    require_equal_parts(plan, from);
    plan.require(from.numel() == to.numel(), "the input has shape ", from.sizes(), ", but the output has ",
                 to.sizes());
    return plan.add(alltoall(as_input(bytes_of(from)), bytes_of(to)));
  }
  const Plan::Scattered sent = split(plan, from, input_rows);
  const Plan::Scattered received = split(plan, to, output_rows);
  plan.add(alltoallv(as_input(sent.buffer), sent.blocks, received.buffer, received.blocks));
}

}  // namespace sidelane::pytorch
