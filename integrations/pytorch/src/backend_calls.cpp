// c10d's calls: each names itself, has a plan made, and says how Gloo would make it.
#include <c10/util/ScopeExit.h>

#include "backend.hpp"
#include "collectives.hpp"

namespace sidelane::pytorch {
namespace {

// Gloo's monitored barrier is made of sends and receives, and relies on how those fail.
thread_local bool is_in_monitored_barrier = false;

void require_pairs(const Plan& plan, const Tensors& outputs, const Tensors& inputs) {
  plan.require(outputs.size() == inputs.size(), "it has ", outputs.size(), " outputs for ", inputs.size(),
               " inputs");
}

// The root has one list, and on Gloo the other ranks must have none.
Tensors list_of_root(const Plan& plan, const Lists& lists, std::int64_t root) {
  plan.require_on_gloo(lists.size() == (plan.rank == root ? 1 : 0));
  return joined(lists);
}

}  // namespace

Plan Backend::new_plan(const char* name, OpType kind, Tensors inputs, Lists results) const {
  Plan plan(name, kind, rank_, size_, replaces_gloo_);
  plan.inputs = std::move(inputs);
  plan.results = std::move(results);
  return plan;
}

// The reasons to leave a call to Gloo hold on all ranks, unless Gloo refuses the call.
bool Backend::is_planned(Plan& plan, Describe describe) const try {
  if (is_on_gloo() || is_in_monitored_barrier) return false;
  group_->require_open();
  const at::AutoDispatchBelowADInplaceOrView unrecorded;  // autograd is not to see a plan's copies
  describe(plan);
  return true;
} catch (const LeftToGloo&) {
  return false;
}

WorkHandle Backend::collective(Plan plan, const auto& options, Describe describe, OnGloo on_gloo) {
  bool is_ours = false;
  try {
    is_ours = is_planned(plan, [&](Plan& planned) {
      describe(planned);
      planned.require(!planned.stages.empty(), "its list of tensors is empty");
    });
  } catch (const c10::ValueError&) {
    if (!replaces_gloo_) throw;
  }
  if (is_ours) return start(std::move(plan), options.asyncOp, options.timeout);
  batching_->hurry();
  return on_gloo();
}

// A negative timeout stands for the group's.
WorkHandle Backend::start(Plan plan, bool is_async, Timeout timeout, Queue earlier) {
  const Unlocked unlocked;
  if (timeout < Timeout()) timeout = group_timeout();
  const std::uint64_t number = ++seq_;
  c10::intrusive_ptr<QueuedCall> queued;
  {
    const at::DisableRecordFunctionGuard unprofiled;  // the operation knows its times better
    queued = c10::make_intrusive<QueuedCall>(getContext(nextTag()), plan, number, timeout, is_async);
  }
  const Request gate = earlier.empty() ? nullptr : group_->engine()->event();
  queued->open_after(std::move(earlier), gate);
  const bool must_end_by_itself = plan.has_work_afterwards();
  const OpType kind = plan.kind;
  Lists results = plan.results;
  Plan::Stages stages = std::move(plan.stages);
  const auto operation = std::make_shared<Operation>(std::move(plan));
  queued->stand_for(operation);
  Group::Collective collective{operation, std::move(stages), timeout, gate};

  // A call is queued before it can block, so that the flight recorder has one that hangs.
  const bool is_posted = is_async || gate;
  is_posted ? batching_->hurry() : queued->join_batch(batching_);
  if (is_posted) group_->post(std::move(collective));
  enqueue(queued);
  if (!is_posted) group_->run(std::move(collective));  // NOLINT(bugprone-use-after-move)
  if (is_async && must_end_by_itself) operation->follow();
  WorkHandle work = c10::make_intrusive<Work>(rank_, kind, number, operation, std::move(results),
                                              is_async ? queued : nullptr);
  if (!is_async) work->wait(kNoTimeout);
  return work;
}

WorkHandle Backend::broadcast(Tensors& tensors, const c10d::BroadcastOptions& options) {
  const auto describe = [&](Plan& plan) {
    plan.require_on_gloo(options.rootTensor == 0);
    plan_broadcast(plan, Plan::only(tensors), options.rootRank);
  };
  return collective(new_plan("broadcast", OpType::BROADCAST, tensors, {tensors}), options, describe,
                    [&] { return Gloo::broadcast(tensors, options); });
}

WorkHandle Backend::allreduce(Tensors& tensors, const c10d::AllreduceOptions& options) {
  const auto describe = [&](Plan& plan) { plan_all_reduce(plan, Plan::only(tensors), options.reduceOp); };
  return collective(new_plan("all_reduce", OpType::ALLREDUCE, tensors, {tensors}), options, describe,
                    [&] { return Gloo::allreduce(tensors, options); });
}

WorkHandle Backend::allreduce_coalesced(Tensors& tensors, const c10d::AllreduceCoalescedOptions& options) {
  const auto describe = [&](Plan& plan) { plan_all_reduce(plan, tensors, options.reduceOp); };
  return collective(new_plan("all_reduce_coalesced", OpType::ALLREDUCE_COALESCED, tensors, {tensors}),
                    options, describe, [&] { return Gloo::allreduce_coalesced(tensors, options); });
}

WorkHandle Backend::reduce(Tensors& tensors, const c10d::ReduceOptions& options) {
  const auto describe = [&](Plan& plan) {
    plan.require_on_gloo(options.rootTensor == 0);
    plan_reduce(plan, Plan::only(tensors), options.reduceOp, options.rootRank);
  };
  return collective(new_plan("reduce", OpType::REDUCE, tensors, {tensors}), options, describe,
                    [&] { return Gloo::reduce(tensors, options); });
}

WorkHandle Backend::allgather(Lists& outputs, Tensors& inputs, const c10d::AllgatherOptions& options) {
  const auto describe = [&](Plan& plan) { plan_all_gather(plan, Plan::only(outputs), Plan::only(inputs)); };
  return collective(new_plan("all_gather", OpType::ALLGATHER, inputs, outputs), options, describe,
                    [&] { return Gloo::allgather(outputs, inputs, options); });
}

WorkHandle Backend::ALL_GATHER_SINGLE(at::Tensor& output, at::Tensor& input,
                                      const c10d::AllgatherOptions& options) {
  const auto describe = [&](Plan& plan) {
    plan_all_gather(plan, output, input);
    if (replaces_gloo_ && options.asyncOp && output.dim() > 0) plan.results = {output.chunk(size_)};
  };
  return collective(new_plan("all_gather_single", OpType::_ALLGATHER_BASE, {input}, {{output}}), options,
                    describe, [&] { return Gloo::ALL_GATHER_SINGLE(output, input, options); });
}

WorkHandle Backend::allgather_coalesced(Lists& outputs, Tensors& inputs,
                                        const c10d::AllgatherOptions& options) {
  const auto describe = [&](Plan& plan) {
    for (const Tensors& of_a_rank : outputs) require_pairs(plan, of_a_rank, inputs);
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      Tensors by_rank;
      for (const Tensors& of_a_rank : outputs) {
        plan.require(of_a_rank[i].sizes() == inputs[i].sizes(), "input ", i, " has shape ", inputs[i].sizes(),
                     ", but one of its outputs has ", of_a_rank[i].sizes());
        by_rank.push_back(of_a_rank[i]);
      }
      plan_all_gather(plan, by_rank, inputs[i]);
    }
  };
  return collective(new_plan("all_gather_coalesced", OpType::ALLGATHER_COALESCED, inputs, outputs), options,
                    describe, [&] { return Gloo::allgather_coalesced(outputs, inputs, options); });
}

WorkHandle Backend::ALL_GATHER_SINGLE_COALESCED(Tensors& outputs, Tensors& inputs,
                                                const c10d::AllgatherOptions& options) {
  const auto describe = [&](Plan& plan) {
    require_pairs(plan, outputs, inputs);
    for (std::size_t i = 0; i < inputs.size(); ++i) plan_all_gather(plan, outputs[i], inputs[i]);
  };
  return collective(new_plan("all_gather_single_coalesced", OpType::COALESCED, inputs, {outputs}), options,
                    describe, [&] { return Gloo::ALL_GATHER_SINGLE_COALESCED(outputs, inputs, options); });
}

WorkHandle Backend::gather(Lists& outputs, Tensors& inputs, const c10d::GatherOptions& options) {
  const auto describe = [&](Plan& plan) {
    plan_gather(plan, list_of_root(plan, outputs, options.rootRank), Plan::only(inputs), options.rootRank);
  };
  return collective(new_plan("gather", OpType::GATHER, inputs, outputs), options, describe,
                    [&] { return Gloo::gather(outputs, inputs, options); });
}

#ifdef HAS_GATHER_SINGLE
WorkHandle Backend::gather_single(at::Tensor& output, at::Tensor& input, const c10d::GatherOptions& options) {
  const auto describe = [&](Plan& plan) { plan_gather(plan, output, input, options.rootRank); };
  return collective(new_plan("gather_single", OpType::GATHER, {input}, {{output}}), options, describe,
                    [&] { return Gloo::gather_single(output, input, options); });
}
#endif

WorkHandle Backend::scatter(Tensors& outputs, Lists& inputs, const c10d::ScatterOptions& options) {
  const auto describe = [&](Plan& plan) {
    plan_scatter(plan, Plan::only(outputs), list_of_root(plan, inputs, options.rootRank), options.rootRank);
  };
  return collective(new_plan("scatter", OpType::SCATTER, joined(inputs), {outputs}), options, describe,
                    [&] { return Gloo::scatter(outputs, inputs, options); });
}

WorkHandle Backend::reduce_scatter(Tensors& outputs, Lists& inputs,
                                   const c10d::ReduceScatterOptions& options) {
  const auto describe = [&](Plan& plan) {
    plan_reduce_scatter(plan, Plan::only(outputs), Plan::only(inputs), options.reduceOp);
  };
  return collective(new_plan("reduce_scatter", OpType::REDUCE_SCATTER, joined(inputs), {outputs}), options,
                    describe, [&] { return Gloo::reduce_scatter(outputs, inputs, options); });
}

WorkHandle Backend::REDUCE_SCATTER_SINGLE(at::Tensor& output, at::Tensor& input,
                                          const c10d::ReduceScatterOptions& options) {
  const auto describe = [&](Plan& plan) { plan_reduce_scatter(plan, output, input, options.reduceOp); };
  return collective(new_plan("reduce_scatter_single", OpType::_REDUCE_SCATTER_BASE, {input}, {{output}}),
                    options, describe, [&] { return Gloo::REDUCE_SCATTER_SINGLE(output, input, options); });
}

WorkHandle Backend::REDUCE_SCATTER_SINGLE_COALESCED(Tensors& outputs, Tensors& inputs,
                                                    const c10d::ReduceScatterOptions& options) {
  const auto describe = [&](Plan& plan) {
    require_pairs(plan, outputs, inputs);
    for (std::size_t i = 0; i < inputs.size(); ++i)
      plan_reduce_scatter(plan, outputs[i], inputs[i], options.reduceOp);
  };
  return collective(new_plan("reduce_scatter_single_coalesced", OpType::COALESCED, inputs, {outputs}),
                    options, describe,
                    [&] { return Gloo::REDUCE_SCATTER_SINGLE_COALESCED(outputs, inputs, options); });
}

WorkHandle Backend::ALL_TO_ALL_SINGLE(at::Tensor& output, at::Tensor& input, Rows& output_rows,
                                      Rows& input_rows, const c10d::AllToAllOptions& options) {
  const auto describe = [&](Plan& plan) { plan_all_to_all(plan, output, input, output_rows, input_rows); };
  return collective(new_plan("all_to_all_single", OpType::ALLTOALL_BASE, {input}, {{output}}), options,
                    describe,
                    [&] { return Gloo::ALL_TO_ALL_SINGLE(output, input, output_rows, input_rows, options); });
}

WorkHandle Backend::alltoall(Tensors& outputs, Tensors& inputs, const c10d::AllToAllOptions& options) {
  const auto describe = [&](Plan& plan) { plan_all_to_all(plan, outputs, inputs); };
  return collective(new_plan("all_to_all", OpType::ALLTOALL, inputs, {outputs}), options, describe,
                    [&] { return Gloo::alltoall(outputs, inputs, options); });
}

// A rank enters it only when its earlier collectives have finished, and their callbacks have run.
WorkHandle Backend::barrier(const c10d::BarrierOptions& options) {
  Plan plan = new_plan("barrier", OpType::BARRIER, {}, {});
  if (!is_planned(plan, [](Plan& planned) { planned.add(sidelane::barrier()); }))
    return Gloo::barrier(options);
  Queue earlier = queued();
  std::erase_if(earlier, [](const auto& work) { return QueuedCall::is_over(*work); });
  return start(std::move(plan), options.asyncOp, options.timeout, std::move(earlier));
}

// Under its own name, Sidelane names all the missing ranks, on all the others.
void Backend::monitoredBarrier(const c10d::BarrierOptions& options, bool wait_all_ranks) {
  if (replaces_gloo_ || is_on_gloo()) {
    is_in_monitored_barrier = true;
    const auto leave = c10::make_scope_exit([] { is_in_monitored_barrier = false; });
    return Gloo::monitoredBarrier(options, wait_all_ranks);
  }
  group_->require_open();
  if (options.timeout == Timeout() && size_ > 1)
    fail(c10::str("Rank ", rank_, " timed out in monitoredBarrier after 0 ms."));
  Plan plan = new_plan("barrier", OpType::BARRIER, {}, {});
  plan.add(sidelane::barrier());
  start(std::move(plan), false, options.timeout);
}

WorkHandle Backend::message(Plan plan, std::optional<int> peer, int tag, OnGloo on_gloo) {
  const OpType kind = plan.kind;
  Output data;
  const auto describe = [&](Plan& planned) {
    const at::Tensor& tensor = Plan::only(planned.inputs);
    planned.require_on_gloo(tag >= 0);
    if (peer) planned.require_rank(*peer, kind == OpType::SEND ? "destination" : "source");
    // A message may fill only a part of its tensor.
    data =
        bytes_of(kind == OpType::SEND ? planned.read(tensor) : planned.update(tensor, tensor.scalar_type()));
  };
  if (!is_planned(plan, describe)) return on_gloo();
  const Unlocked unlocked;
  const std::shared_ptr<Mailbox>& mailbox = group_->mailbox();
  Lists results{plan.inputs};
  const auto operation = std::make_shared<Operation>(std::move(plan));
  auto work =
      c10::make_intrusive<MessageWork>(rank_, kind, ++seq_, operation, std::move(results), group_timeout());
  if (kind == OpType::SEND) {
    mailbox->send(*operation, data, *peer, tag);
  } else {
    const Mailbox::Wish wish{peer, tag, group_->engine()->event()};
    mailbox->receive(operation, data, wish);
    work->set_receive(mailbox, wish);
  }
  return work;
}

WorkHandle Backend::send(Tensors& tensors, int peer, int tag) {
  return message(new_plan("send", OpType::SEND, tensors, {}), peer, tag,
                 [&] { return Gloo::send(tensors, peer, tag); });
}

WorkHandle Backend::recv(Tensors& tensors, int peer, int tag) {
  return message(new_plan("recv", OpType::RECV, tensors, {}), peer, tag,
                 [&] { return Gloo::recv(tensors, peer, tag); });
}

WorkHandle Backend::recvAnysource(Tensors& tensors, int tag) {
  return message(new_plan("recv", OpType::RECVANYSOURCE, tensors, {}), std::nullopt, tag,
                 [&] { return Gloo::recvAnysource(tensors, tag); });
}

}  // namespace sidelane::pytorch
