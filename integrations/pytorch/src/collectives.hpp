// What each of PyTorch's collectives adds to a plan. They check their arguments, and post nothing.
#pragma once

#include <torch/csrc/distributed/c10d/Types.hpp>

#include "plan.hpp"

namespace sidelane::pytorch {

// A list has a tensor for each rank. That of a root is empty elsewhere.
void plan_broadcast(Plan& plan, const at::Tensor& tensor, std::int64_t root);
void plan_all_gather(Plan& plan, const Tensors& outputs, const at::Tensor& input);
void plan_all_gather(Plan& plan, const at::Tensor& output, const at::Tensor& input);
void plan_gather(Plan& plan, const Tensors& outputs, const at::Tensor& input, std::int64_t root);
void plan_gather(Plan& plan, const at::Tensor& output, const at::Tensor& input, std::int64_t root);
void plan_scatter(Plan& plan, const at::Tensor& output, const Tensors& inputs, std::int64_t root);
void plan_all_to_all(Plan& plan, const Tensors& outputs, const Tensors& inputs);
void plan_all_to_all(Plan& plan, const at::Tensor& output, const at::Tensor& input,
                     at::IntArrayRef output_rows, at::IntArrayRef input_rows);

void plan_all_reduce(Plan& plan, const at::Tensor& tensor, const c10d::ReduceOp& op);
void plan_all_reduce(Plan& plan, const Tensors& tensors, const c10d::ReduceOp& op);
void plan_reduce(Plan& plan, const at::Tensor& tensor, const c10d::ReduceOp& op, std::int64_t root);
void plan_reduce_scatter(Plan& plan, const at::Tensor& output, const Tensors& inputs,
                         const c10d::ReduceOp& op);
void plan_reduce_scatter(Plan& plan, const at::Tensor& output, const at::Tensor& input,
                         const c10d::ReduceOp& op);

// `list` must have a tensor for each rank, of the dtype of `own`, and this rank's must be as large as that.
void require_parts(const Plan& plan, const Tensors& list, const at::Tensor& own);
// The same, for the parts of one tensor.
void require_parts(const Plan& plan, const at::Tensor& whole, const at::Tensor& own);

}  // namespace sidelane::pytorch
