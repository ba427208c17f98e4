// The C API: posting, waiting and events.
#include <algorithm>

#include "api/handles.hpp"
#include "api/native_call.hpp"

namespace sidelane::core {
namespace {

using Kind = sidelane_request::Kind;
using Caller = ProgressDriver::Caller;
using OwnedRequest = std::unique_ptr<sidelane_request, decltype(&sidelane_request_free)>;

OwnedRequest new_request(const std::shared_ptr<SharedContext>& context, Kind kind) {
  OwnedRequest request(nullptr, sidelane_request_free);
  if (const std::lock_guard lock(context->mutex); !context->spare_requests.empty()) {
    request.reset(context->spare_requests.back().release());
    context->spare_requests.pop_back();
  }
  if (!request) request.reset(new sidelane_request());
  request->context = context;
  request->kind = kind;
  request->operation.error.reset();
  request->operation.block_steps.clear();
  return request;
}

void describe(const sidelane_team& team, const sidelane_call* call, Operation& operation) {
  describe_native(required(call, "call"), team.team, operation);
  if (traits(operation.shape.collective).reduces() && !team.context->engine().can_reduce(operation.type))
    reject("type is {}, whose format is another on the DPU", traits(operation.type).name);
}

OwnedRequest describe(sidelane_team* team, const sidelane_call* call, Kind kind) {
  OwnedRequest request = new_request(required(team, "team").context, kind);
  Operation& operation = request->operation;
  describe(*team, call, operation);
  operation.persistent = kind == Kind::persistent;
  if (traits(operation.shape.collective).arrives_by_block()) {
    operation.block_steps.resize(operation.shape.receive.count());
  }
  return request;
}

Operation* predecessor(sidelane_request* after, const sidelane_request& request) {
  if (after == nullptr) return nullptr;
  if (after->context != request.context) reject("after belongs to another context");
  if (after == &request) reject("after is the request itself");
  return &after->operation;
}

OwnedRequest post(sidelane_team* team, const sidelane_call* call, sidelane_request* after) {
  OwnedRequest request = describe(team, call, Kind::once);
  Operation* first = predecessor(after, *request);
  request->operation.take(team->context->skip(team->team));
  request->context->post(request->operation, Caller::computes, first);
  return request;
}

bool await(Context& context, FunctionRef<bool()> done, std::int64_t timeout_ns) {
  if (timeout_ns < SIDELANE_FOREVER)
    reject("timeout_ns is {}, but must be SIDELANE_FOREVER or at least 0", timeout_ns);
  if (timeout_ns == 0) {
    if (!done()) context.engine().poll();
    return done();
  }
  WaitPolicy policy;
  if (timeout_ns != SIDELANE_FOREVER) {
    const Clock::time_point now = Clock::now();
    policy.deadline =
        now + std::min<Clock::duration>(std::chrono::nanoseconds(timeout_ns), policy.deadline - now);
  }
  return context.engine().wait(done, policy);
}

sidelane_status outcome(const sidelane_request& request) {
  if (request.operation.error) throw Error(*request.operation.error);
  return SIDELANE_OK;
}

}  // namespace
}  // namespace sidelane::core

using namespace sidelane::core;

sidelane_status sidelane_run(sidelane_team* team, const sidelane_call* call) {
  return guarded([&] {
    Operation& operation = required(team, "team").context->blocking_call(team->team);
    describe(*team, call, operation);
    Context::run(team->team, {});
    return SIDELANE_OK;
  });
}

sidelane_status sidelane_post(sidelane_team* team, const sidelane_call* call, sidelane_request* after,
                              sidelane_request** request) {
  return guarded([&] {
    required(request, "request") = nullptr;
    *request = post(team, call, after).release();
    return SIDELANE_OK;
  });
}

sidelane_status sidelane_prepare(sidelane_team* team, const sidelane_call* call, sidelane_request** request) {
  return guarded([&] {
    required(request, "request") = nullptr;
    *request = describe(team, call, Kind::persistent).release();
    (*request)->starts = team->team.sequence().branch();
    return SIDELANE_OK;
  });
}

sidelane_status sidelane_start(sidelane_request* request, sidelane_request* after) {
  return guarded([&] {
    if (required(request, "request").kind != Kind::persistent) reject("request was not made by prepare");
    if (request->operation.pending()) reject("request is still in flight");
    Operation* first = predecessor(after, *request);
    request->operation.take(request->starts.next());
    request->context->post(request->operation, Caller::computes, first);
    return SIDELANE_OK;
  });
}

sidelane_status sidelane_event_create(sidelane_context* context, sidelane_request** event) {
  return guarded([&] {
    required(event, "event") = nullptr;
    *event = new_request(required(context, "context").world.context, Kind::event).release();
    (*event)->operation.in_flight = true;
    return SIDELANE_OK;
  });
}

sidelane_status sidelane_event_signal(sidelane_request* event) {
  return guarded([&] {
    if (required(event, "event").kind != Kind::event)
      reject("event is no event, or has been signalled already");
    event->kind = Kind::signalled_event;
    event->context->engine().post(event->operation, Caller::computes);
    return SIDELANE_OK;
  });
}

sidelane_status sidelane_wait(sidelane_request* request, int64_t timeout_ns) {
  return guarded([&] {
    Operation& operation = required(request, "request").operation;
    if (timeout_ns == SIDELANE_FOREVER) operation.awaited.store(true, std::memory_order_relaxed);
    const auto done = [&] { return !operation.pending(); };
    return await(*request->context, done, timeout_ns) ? outcome(*request) : SIDELANE_PENDING;
  });
}

sidelane_status sidelane_wait_any(sidelane_request* const* requests, size_t count, int64_t timeout_ns,
                                  size_t* index) {
  return guarded([&] {
    required(index, "index") = count;
    const std::span all(requests, requests == nullptr ? 0 : count);
    SharedContext* context = nullptr;
    for (const sidelane_request* request : all) {
      if (request == nullptr) continue;
      if (context != nullptr && context != request->context.get())
        reject("requests belong to different contexts");
      context = request->context.get();
    }
    if (context == nullptr) reject("requests holds no request");
    const auto any_done = [&] {
      const auto done = [](const sidelane_request* request) {
        return request != nullptr && !request->operation.pending();
      };
      *index = static_cast<std::size_t>(std::find_if(all.begin(), all.end(), done) - all.begin());
      return *index < count;
    };
    return await(*context, any_done, timeout_ns) ? outcome(*all[*index]) : SIDELANE_PENDING;
  });
}

sidelane_status sidelane_wait_block(sidelane_request* request, int block, int64_t timeout_ns) {
  return guarded([&] {
    Operation& operation = required(request, "request").operation;
    const auto blocks = std::ssize(operation.block_steps);
    if (blocks == 0) reject("request is not an all-to-all or allgather with blocks to receive");
    if (block < 0 || block >= blocks) reject("block is {}, but the blocks are 0 to {}", block, blocks - 1);
    const auto settled = [&] { return operation.arrived(block) || !operation.pending(); };
    if (!await(*request->context, settled, timeout_ns)) return SIDELANE_PENDING;
    return operation.arrived(block) ? SIDELANE_OK : outcome(*request);
  });
}

void sidelane_request_free(sidelane_request* request) {
  constexpr std::size_t most_spare = 64;
  if (request == nullptr) return;
  const std::shared_ptr<SharedContext> context = std::move(request->context);
  std::unique_ptr<sidelane_request> owned(request);
  if (request->operation.pending()) context->engine().cancel(request->operation);
  context->engine().retire(request->operation);
  request->operation.persistent = false;
  request->operation.after = nullptr;
  request->operation.team.reset();
  const std::lock_guard lock(context->mutex);
  if (context->spare_requests.size() < most_spare) context->spare_requests.push_back(std::move(owned));
}
