// A Gloo group whose calls Sidelane runs. Being one, it gives Gloo's answer to whatever else PyTorch or the
// program asks of it, and can leave a call to Gloo. backend_calls.cpp has the calls, and backend.cpp the
// rest.
#pragma once

#include <c10/util/FunctionRef.h>

#include "group.hpp"
#include "work.hpp"

namespace sidelane::pytorch {

class Backend final : public Gloo {
 public:
  using Rows = std::vector<std::int64_t>;
  using OpType = c10d::OpType;

  // It is plain Gloo until it is given a group. If it `replaces_gloo`, it also has Gloo's name and errors.
  Backend(const c10::intrusive_ptr<c10d::Store>& store, int rank, int size,
          c10::intrusive_ptr<Options> options, bool replaces_gloo);
  ~Backend() override;

  // `engine_name` is the same on all ranks, and no other engine has it.
  void start_engine(const Engine::Allgather& allgather, const std::vector<std::string>& settings,
                    const std::string& name, const std::string& engine_name);
  // `ranks` are those of `other`.
  void share_engine(Backend& other, const std::vector<int>& ranks, const std::string& name);
  // Empty unless this group has started its engine, and new groups may share that.
  [[nodiscard]] std::string engine_name() const;

  // In the order of their making.
  static std::vector<c10::intrusive_ptr<Backend>> all();
  // For a forked child, where destroying a group would wait for threads that do not exist.
  static void keep_all();
  // A process that `has_failed` waits for nobody.
  static void close_all(bool has_failed);

  // NOLINTNEXTLINE(readability-const-return-type): as PyTorch declares it
  const std::string getBackendName() const override { return replaces_gloo_ ? "gloo" : "sidelane"; }
  void shutdown() override;
  void abort() override;
  c10::intrusive_ptr<c10d::Backend> split(const c10::intrusive_ptr<c10d::Store>& store,
                                          const std::vector<int>& ranks,
                                          const c10::intrusive_ptr<c10d::Backend::Options>& options) override;
#ifdef C10D_BACKEND_HAS_RECONFIGURE
  WorkHandle reconfigure(const c10d::ReconfigureOptions& options) override;
#endif

  WorkHandle broadcast(Tensors& tensors, const c10d::BroadcastOptions& options) override;
  WorkHandle allreduce(Tensors& tensors, const c10d::AllreduceOptions& options) override;
  WorkHandle allreduce_coalesced(Tensors& tensors, const c10d::AllreduceCoalescedOptions& options) override;
  WorkHandle reduce(Tensors& tensors, const c10d::ReduceOptions& options) override;
  WorkHandle allgather(Lists& outputs, Tensors& inputs, const c10d::AllgatherOptions& options) override;
  WorkHandle ALL_GATHER_SINGLE(at::Tensor& output, at::Tensor& input,
                               const c10d::AllgatherOptions& options) override;
  WorkHandle allgather_coalesced(Lists& outputs, Tensors& inputs,
                                 const c10d::AllgatherOptions& options) override;
  WorkHandle ALL_GATHER_SINGLE_COALESCED(Tensors& outputs, Tensors& inputs,
                                         const c10d::AllgatherOptions& options) override;
  WorkHandle gather(Lists& outputs, Tensors& inputs, const c10d::GatherOptions& options) override;
#ifdef HAS_GATHER_SINGLE
  WorkHandle gather_single(at::Tensor& output, at::Tensor& input,
                           const c10d::GatherOptions& options) override;
#endif
  WorkHandle scatter(Tensors& outputs, Lists& inputs, const c10d::ScatterOptions& options) override;
  WorkHandle reduce_scatter(Tensors& outputs, Lists& inputs,
                            const c10d::ReduceScatterOptions& options) override;
  WorkHandle REDUCE_SCATTER_SINGLE(at::Tensor& output, at::Tensor& input,
                                   const c10d::ReduceScatterOptions& options) override;
  WorkHandle REDUCE_SCATTER_SINGLE_COALESCED(Tensors& outputs, Tensors& inputs,
                                             const c10d::ReduceScatterOptions& options) override;
  WorkHandle ALL_TO_ALL_SINGLE(at::Tensor& output, at::Tensor& input, Rows& output_rows, Rows& input_rows,
                               const c10d::AllToAllOptions& options) override;
  WorkHandle alltoall(Tensors& outputs, Tensors& inputs, const c10d::AllToAllOptions& options) override;
  WorkHandle barrier(const c10d::BarrierOptions& options) override;
  void monitoredBarrier(const c10d::BarrierOptions& options, bool wait_all_ranks) override;
  WorkHandle send(Tensors& tensors, int peer, int tag) override;
  WorkHandle recv(Tensors& tensors, int peer, int tag) override;
  WorkHandle recvAnysource(Tensors& tensors, int tag) override;

 private:
  using Describe = c10::function_ref<void(Plan&)>;
  using OnGloo = c10::function_ref<WorkHandle()>;

  [[nodiscard]] bool is_on_gloo() const { return !group_ || is_on_gloo_; }
  Plan new_plan(const char* name, OpType kind, Tensors inputs, Lists results) const;
  bool is_planned(Plan& plan, Describe describe) const;
  WorkHandle collective(Plan plan, const auto& options, Describe describe, OnGloo on_gloo);
  WorkHandle start(Plan plan, bool is_async, Timeout timeout, Queue earlier = {});
  WorkHandle message(Plan plan, std::optional<int> peer, int tag, OnGloo on_gloo);

  Timeout group_timeout() { return getContext(0)->getTimeout(); }
  Queue queued();
  bool drain(Clock::time_point deadline);
  void report();

  bool replaces_gloo_;
  std::unique_ptr<Group> group_;
  std::shared_ptr<Batching> batching_ = std::make_shared<Batching>();
  std::string engine_name_;
  std::atomic<bool> is_shut_down_ = false;
  std::atomic<bool> is_on_gloo_ = false;
};

}  // namespace sidelane::pytorch
