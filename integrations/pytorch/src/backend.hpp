// c10d's interface: each method names its call, and has a plan made and carried out.
#pragma once

#include <torch/csrc/distributed/c10d/Backend.hpp>

#include "collectives.hpp"
#include "group.hpp"

namespace sidelane::pytorch {

class Backend final : public c10d::Backend {
 public:
  using Lists = std::vector<Tensors>;
  using Rows = std::vector<std::int64_t>;
  using OpType = c10d::OpType;

  explicit Backend(std::unique_ptr<Group> group)
      : c10d::Backend(group->rank(), group->size()), group_(std::move(group)) {
    init();
  }
  ~Backend() override {
    if (group_->is_inherited()) leak(group_);
  }
  Group& group() { return *group_; }

  // NOLINTNEXTLINE(readability-const-return-type): as PyTorch declares it
  const std::string getBackendName() const override { return "sidelane"; }
  std::uint64_t getSequenceNumberForGroup() override { return group_->collectives(); }
  void setTimeout(std::chrono::milliseconds timeout) override { group_->set_timeout(timeout); }
  void shutdown() override { group_->shutdown(); }
  void abort() override { group_->abort(); }

  WorkHandle broadcast(Tensors& tensors, const c10d::BroadcastOptions& options) override {
    return collective("broadcast", OpType::BROADCAST, tensors, options,
                      [&](Plan& plan) { plan_broadcast(plan, plan.only(tensors), options.rootRank); });
  }
  WorkHandle allreduce(Tensors& tensors, const c10d::AllreduceOptions& options) override {
    return collective("all_reduce", OpType::ALLREDUCE, tensors, options,
                      [&](Plan& plan) { plan_all_reduce(plan, plan.only(tensors), options.reduceOp); });
  }
  WorkHandle allreduce_coalesced(Tensors& tensors, const c10d::AllreduceCoalescedOptions& options) override {
    return collective("all_reduce_coalesced", OpType::ALLREDUCE_COALESCED, tensors, options,
                      [&](Plan& plan) { plan_all_reduce(plan, tensors, options.reduceOp); });
  }
  WorkHandle reduce(Tensors& tensors, const c10d::ReduceOptions& options) override {
    return collective("reduce", OpType::REDUCE, tensors, options, [&](Plan& plan) {
      plan_reduce(plan, plan.only(tensors), options.reduceOp, options.rootRank);
    });
  }
  WorkHandle allgather(Lists& outputs, Tensors& inputs, const c10d::AllgatherOptions& options) override {
    return collective("all_gather", OpType::ALLGATHER, joined(outputs), options,
                      [&](Plan& plan) { plan_all_gather(plan, plan.results, plan.only(inputs)); });
  }
  WorkHandle all_gather_single(at::Tensor& output, at::Tensor& input,
                               const c10d::AllgatherOptions& options) override {
    return collective("all_gather_single", OpType::_ALLGATHER_BASE, {output}, options,
                      [&](Plan& plan) { plan_all_gather(plan, output, input); });
  }
  WorkHandle allgather_coalesced(Lists& outputs, Tensors& inputs,
                                 const c10d::AllgatherOptions& options) override {
    return collective("all_gather_coalesced", OpType::ALLGATHER_COALESCED, joined(outputs), options,
                      [&](Plan& plan) {
                        for (const Tensors& of_a_rank : outputs) require_pairs(plan, of_a_rank, inputs);
                        for (std::size_t i = 0; i < inputs.size(); ++i) {
                          Tensors by_rank;
                          for (const Tensors& of_a_rank : outputs) by_rank.push_back(of_a_rank[i]);
                          plan_all_gather(plan, by_rank, inputs[i]);
                        }
                      });
  }
  WorkHandle all_gather_single_coalesced(Tensors& outputs, Tensors& inputs,
                                         const c10d::AllgatherOptions& options) override {
    return collective("all_gather_single_coalesced", OpType::COALESCED, outputs, options, [&](Plan& plan) {
      require_pairs(plan, outputs, inputs);
      for (std::size_t i = 0; i < inputs.size(); ++i) plan_all_gather(plan, outputs[i], inputs[i]);
    });
  }
  WorkHandle gather(Lists& outputs, Tensors& inputs, const c10d::GatherOptions& options) override {
    return collective("gather", OpType::GATHER, joined(outputs), options, [&](Plan& plan) {
      plan_gather(plan, plan.results, plan.only(inputs), options.rootRank);
    });
  }
  WorkHandle gather_single(at::Tensor& output, at::Tensor& input,
                           const c10d::GatherOptions& options) override {
    return collective("gather_single", OpType::GATHER, {output}, options,
                      [&](Plan& plan) { plan_gather(plan, output, input, options.rootRank); });
  }
  WorkHandle scatter(Tensors& outputs, Lists& inputs, const c10d::ScatterOptions& options) override {
    return collective("scatter", OpType::SCATTER, outputs, options, [&](Plan& plan) {
      plan_scatter(plan, plan.only(outputs), joined(inputs), options.rootRank);
    });
  }
  WorkHandle reduce_scatter(Tensors& outputs, Lists& inputs,
                            const c10d::ReduceScatterOptions& options) override {
    return collective("reduce_scatter", OpType::REDUCE_SCATTER, outputs, options, [&](Plan& plan) {
      plan_reduce_scatter(plan, plan.only(outputs), joined(inputs), options.reduceOp);
    });
  }
  WorkHandle reduce_scatter_single(at::Tensor& output, at::Tensor& input,
                                   const c10d::ReduceScatterOptions& options) override {
    return collective("reduce_scatter_single", OpType::_REDUCE_SCATTER_BASE, {output}, options,
                      [&](Plan& plan) { plan_reduce_scatter(plan, output, input, options.reduceOp); });
  }
  WorkHandle reduce_scatter_single_coalesced(Tensors& outputs, Tensors& inputs,
                                             const c10d::ReduceScatterOptions& options) override {
    return collective("reduce_scatter_single_coalesced", OpType::COALESCED, outputs, options,
                      [&](Plan& plan) {
                        require_pairs(plan, outputs, inputs);
                        for (std::size_t i = 0; i < inputs.size(); ++i)
                          plan_reduce_scatter(plan, outputs[i], inputs[i], options.reduceOp);
                      });
  }
  WorkHandle all_to_all_single(at::Tensor& output, at::Tensor& input, Rows& output_rows, Rows& input_rows,
                               const c10d::AllToAllOptions& options) override {
    return collective("all_to_all_single", OpType::ALLTOALL_BASE, {output}, options,
                      [&](Plan& plan) { plan_all_to_all(plan, output, input, output_rows, input_rows); });
  }
  WorkHandle alltoall(Tensors& outputs, Tensors& inputs, const c10d::AllToAllOptions& options) override {
    return collective("all_to_all", OpType::ALLTOALL, outputs, options,
                      [&](Plan& plan) { plan_all_to_all(plan, outputs, inputs); });
  }
  WorkHandle barrier(const c10d::BarrierOptions& options) override {
    return collective("barrier", OpType::BARRIER, {}, options,
                      [&](Plan& plan) { plan.add(sidelane::barrier()); });
  }
  // Any timeout names all the missing ranks, on all the others.
  void monitoredBarrier(const c10d::BarrierOptions& options, bool /*wait_all_ranks*/) override {
    barrier({.timeout = options.timeout, .asyncOp = false});
  }

  WorkHandle send(Tensors& tensors, int peer, int tag) override {
    const Unrecorded unrecorded;
    Plan plan = new_plan("send", OpType::SEND, tensors);
    const at::Tensor& tensor = plan.only(tensors);
    return group_->send(std::move(plan), tensor, peer, tag);
  }
  WorkHandle recv(Tensors& tensors, int peer, int tag) override { return receive(tensors, peer, tag); }
  WorkHandle recvAnysource(Tensors& tensors, int tag) override { return receive(tensors, std::nullopt, tag); }

 private:
  using Unrecorded = at::AutoDispatchBelowADInplaceOrView;  // autograd is not to see a plan's copies

  static Tensors joined(const Lists& lists) {
    Tensors all;
    for (const Tensors& list : lists) all.insert(all.end(), list.begin(), list.end());
    return all;
  }
  static void require_pairs(const Plan& plan, const Tensors& outputs, const Tensors& inputs) {
    plan.require(outputs.size() == inputs.size(), "it has ", outputs.size(), " outputs for ", inputs.size(),
                 " inputs");
  }

  Plan new_plan(const char* name, OpType kind, Tensors results) const {
    Plan plan(name, kind, rank_, size_);
    plan.results = std::move(results);
    return plan;
  }
  WorkHandle collective(const char* name, OpType kind, Tensors results, const auto& options,
                        const auto& describe) {
    Plan plan = new_plan(name, kind, std::move(results));
    {
      const Unrecorded unrecorded;
      describe(plan);
    }
    return group_->collective(std::move(plan), options.asyncOp, options.timeout);
  }
  WorkHandle receive(const Tensors& tensors, std::optional<int> peer, int tag) {
    const Unrecorded unrecorded;
    Plan plan = new_plan("recv", peer ? OpType::RECV : OpType::RECVANYSOURCE, tensors);
    const at::Tensor& tensor = plan.only(tensors);
    return group_->receive(std::move(plan), tensor, peer, tag);
  }

  std::unique_ptr<Group> group_;
};

}  // namespace sidelane::pytorch
