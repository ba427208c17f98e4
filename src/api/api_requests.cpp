// The C API: posting, waiting and events.
#include <algorithm>

#include "api/handles.hpp"
#include "api/last_error.hpp"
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
  request->operation.timed = context->meter.is_on();
  return request;
}

void set_timeout(const sidelane_team& team, Operation& operation) {
  const std::int64_t timeout_ns = team.timeout_ns.load(std::memory_order_relaxed);
  operation.may_wait_forever = timeout_ns == SIDELANE_FOREVER;
  operation.timeout = std::chrono::nanoseconds(std::max<std::int64_t>(timeout_ns, 0));
}

void describe(const sidelane_team& team, const sidelane_call* call, Operation& operation) {
  set_timeout(team, operation);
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

// Both ends of a message come to the same series, from the two ranks and the tag.
OwnedRequest describe(sidelane_team* team, const sidelane_message* message, Kind kind) {
  OwnedRequest request = new_request(required(team, "team").context, kind);
  Operation& operation = request->operation;
  describe_native(required(message, "message"), team->team, operation);
  set_timeout(*team, operation);
  operation.persistent = kind == Kind::persistent;

  const bool sends = operation.shape.collective == message_send;
  const int rank = team->team.rank();
  const std::uint64_t way = sends ? hash_pair(rank, message->peer) : hash_pair(message->peer, rank);
  std::uint64_t series = team->team.sequence().derive(hash_pair(way, message->tag)).series();
  if (!sends && message->peer == rank) series ^= receives_from_itself;
  const std::lock_guard lock(team->context->mutex);
  request->messages = team->sequence_for(series);
  return request;
}

Operation* predecessor(sidelane_request* after, const sidelane_request& request) {
  if (after == nullptr) return nullptr;
  if (after->context != request.context) reject("after belongs to another context");
  if (after == &request) reject("after is the request itself");
  return &after->operation;
}

// `team` is null for a persistent request.
void start(sidelane_request& request, Team* team, sidelane_request* after) {
  Operation* first = predecessor(after, request);
  Meter& meter = request.context->meter;
  const Clock::time_point since = meter.now();
  meter.count_end(request.operation, request.times);
  // Until it is posted: if another thread's later message were to end first, this one would seem skipped.
  std::unique_lock in_order(request.context->mutex, std::defer_lock);
  if (request.messages) {
    in_order.lock();
    request.operation.take(request.messages->next());
  } else {
    request.operation.take(team != nullptr ? request.context->skip(*team) : request.starts.next());
  }
  request.context->post(request.operation, Caller::computes, first);
  meter.count_post(request.operation, request.times, since);
}

sidelane_status post(sidelane_team* team, const auto* call, sidelane_request* after,
                     sidelane_request** request) {
  return guarded([&] {
    required(request, "request") = nullptr;
    OwnedRequest posted = describe(team, call, Kind::once);
    start(*posted, &team->team, after);
    *request = posted.release();
    return SIDELANE_OK;
  });
}

void flush_callbacks(SharedContext& context, sidelane_request& request) {
  if (request.has_callbacks && request.has_callbacks.exchange(false))
    context.callbacks.flush(request.operation);
}

bool await(SharedContext& context, FunctionRef<bool()> done, std::int64_t timeout_ns) try {
  check_timeout(timeout_ns);
  if (timeout_ns == 0) {
    if (!done()) context.engine().poll();
    return done();
  }
  InterruptiblePolicy policy(context.interrupt);
  if (timeout_ns != SIDELANE_FOREVER) {
    const Clock::time_point now = Clock::now();
    policy.deadline =
        now + std::min<Clock::duration>(std::chrono::nanoseconds(timeout_ns), policy.deadline - now);
  }
  return context.engine().wait(done, policy);
} catch (const Interrupted&) {
  return done();
}

bool await(sidelane_request& request, FunctionRef<bool()> done, std::int64_t timeout_ns) {
  SharedContext& context = *request.context;
  const Clock::time_point since = context.meter.now();
  const bool is_done = await(context, done, timeout_ns);
  context.meter.count_wait(request.operation, request.times,
                           {since, context.meter.now(), 1, timeout_ns != 0});
  return is_done;
}

sidelane_status outcome(const sidelane_request& request) {
  if (request.operation.error) throw Error(*request.operation.error);
  return SIDELANE_OK;
}

}  // namespace
}  // namespace sidelane::core

using namespace sidelane::core;

sidelane_status sidelane_context_report(sidelane_context* context) {
  return guarded([&] {
    sidelane_team& world = required(context, "context").world;
    const auto run = [&](const sidelane::Call& call) {
      if (const sidelane_status status = sidelane_run(&world, &call); status != SIDELANE_OK)
        throw sidelane::Error(status, last_error.data());
      return true;
    };
    if (world.context->meter.is_on()) world.context->meter.finish(world.context.get(), run);
    return SIDELANE_OK;
  });
}

sidelane_status sidelane_run(sidelane_team* team, const sidelane_call* call) {
  return guarded([&] {
    SharedContext& context = *required(team, "team").context;
    const Clock::time_point since = context.meter.now();
    Operation& operation = context.blocking_call(team->team);
    describe(*team, call, operation);
    const bool divides = std::exchange(operation.divides, false);  // here, so that no back end need know how
    const Shape& shape = operation.shape;
    const Route& route = team->team.routes().find(shape.collective, CallForm::blocking, shape.agreed_bytes());
    context.run(team->team, route.runner, InterruptiblePolicy(context.interrupt));
    if (const std::uint64_t bytes = shape.receive.total(); divides && bytes > 0)
      divide(operation.type, {pointer_to(address_of(call->receive.data)), bytes}, team->team.size());
    context.meter.count_run(operation, since, context.meter.now());
    return SIDELANE_OK;
  });
}

sidelane_status sidelane_post(sidelane_team* team, const sidelane_call* call, sidelane_request* after,
                              sidelane_request** request) {
  return post(team, call, after, request);
}

sidelane_status sidelane_post_message(sidelane_team* team, const sidelane_message* message,
                                      sidelane_request* after, sidelane_request** request) {
  return post(team, message, after, request);
}

sidelane_status sidelane_prepare_message(sidelane_team* team, const sidelane_message* message,
                                         sidelane_request** request) {
  return guarded([&] {
    required(request, "request") = nullptr;
    *request = describe(team, message, Kind::persistent).release();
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
    if (!request->operation.pending()) flush_callbacks(*request->context, *request);
    if (request->operation.pending()) reject("request is still in flight");
    start(*request, nullptr, after);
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
    return await(*request, done, timeout_ns) ? outcome(*request) : SIDELANE_PENDING;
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
    const Clock::time_point since = context->meter.now();
    if (!await(*context, any_done, timeout_ns)) return SIDELANE_PENDING;
    sidelane_request& first = *all[*index];
    context->meter.count_wait(first.operation, first.times,
                              {since, context->meter.now(), 1, timeout_ns != 0});
    return outcome(first);
  });
}

sidelane_status sidelane_wait_block(sidelane_request* request, int block, int64_t timeout_ns) {
  return guarded([&] {
    Operation& operation = required(request, "request").operation;
    const auto blocks = std::ssize(operation.block_steps);
    if (blocks == 0) reject("request is not an all-to-all or allgather with blocks to receive");
    if (block < 0 || block >= blocks) reject("block is {}, but the blocks are 0 to {}", block, blocks - 1);
    const auto settled = [&] { return operation.arrived(block) || !operation.pending(); };
    if (!await(*request, settled, timeout_ns)) return SIDELANE_PENDING;
    return operation.arrived(block) ? SIDELANE_OK : outcome(*request);
  });
}

sidelane_status sidelane_on_completion(sidelane_request* request, sidelane_callback callback, void* user) {
  return guarded([&] {
    if (callback == nullptr) reject("callback is null");
    const std::shared_ptr<SharedContext> context = required(request, "request").context;
    request->has_callbacks = true;
    context->callbacks.add(request->operation, callback, user, context);
    return SIDELANE_OK;
  });
}

void sidelane_request_free(sidelane_request* request) {
  constexpr std::size_t most_spare = 64;
  // Without a context it is being freed already, and this is its callback.
  if (request == nullptr || !request->context) return;
  const std::shared_ptr<SharedContext> context = std::move(request->context);
  std::unique_ptr<sidelane_request> owned(request);
  if (request->operation.pending()) context->engine().cancel(request->operation);
  flush_callbacks(*context, *request);
  context->meter.count_end(request->operation, request->times);
  context->engine().retire(request->operation);
  request->messages.reset();
  request->operation.persistent = false;
  request->operation.after = nullptr;
  request->operation.team.reset();
  const std::lock_guard lock(context->mutex);
  if (context->spare_requests.size() < most_spare) context->spare_requests.push_back(std::move(owned));
}
