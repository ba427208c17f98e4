#include "engine/nic/nic_engine.hpp"

#include "base/error.hpp"
#include "transport/fabric/discovery.hpp"

namespace sidelane::core {
namespace {

// A job on one host has no transport between hosts, so it takes what that would.
FabricPtr<fi_info> best_device(const Settings& settings) {
  Discovery found = discover(settings);
  const auto is_better = [](const Candidate& a, const Candidate& b) {
    return std::pair(preference(a.provider), !a.loopback) < std::pair(preference(b.provider), !b.loopback);
  };
  const auto best = std::min_element(found.candidates.begin(), found.candidates.end(), is_better);
  return std::move(found.infos[best - found.candidates.begin()]);
}

}  // namespace

void NicEngine::open_card(const Bootstrap& bootstrap, const Settings& settings, const HostMap& where) try {
  bootstrap.run_or_fail_all([&] {
    const ProviderStartUp start_up;
    const fi_info* device = network_.device();
    const FabricPtr<fi_info> found =
        device == nullptr ? best_device(with_one_interface(settings, where.member)) : nullptr;
    const auto sharing = where.stacks.members(where.stacks.of(bootstrap.rank())).size();
    card_.emplace(device != nullptr ? *device : *found, static_cast<int>(sharing));
  });
} catch (...) {
  card_.reset();
  throw;
}

Engine::EngineTraits NicEngine::traits() const {
  EngineTraits traits = LocalEngine::traits();
  traits.has_card = card_.has_value();
  return traits;
}

void NicEngine::start(Operation& operation) {
  if (!card_ || !operation.persistent || core::traits(operation.shape.collective).is_message() ||
      operation.team->topology.size() == 1)
    return executor_.start(operation);
  std::shared_ptr<Request>& request = requests_[&operation];
  if (!request) {
    request = agreeing_.emplace_back(std::make_shared<Request>());
    request->operation = &operation;
    ask(*request);
  }
  // Its counters no longer match its peers'.
  if (request->state == State::failed) return executor_.refuse(operation, request->error.value());
  executor_.start(operation);
}

void NicEngine::ask(Request& request) {
  Operation& operation = *request.operation;
  try {
    request.ballot = {0, request.call.emplace(*card_, operation).checksum()};
  } catch (const std::exception&) {
    request.error = current_error();
    request.ballot = {1, 0};
  }
  request.sequence = Sequence(operation.sequence.series).derive(0);
  Operation& sum = request.agreement;
  sum.team = operation.team;
  sum.function = operation.function;
  sum.timeout = operation.timeout;
  sum.may_wait_forever = operation.may_wait_forever;
  sum.describe(Collective::allreduce);
  sum.shape.in_place = true;
  sum.type = Type::uint64;
  sum.op = Op::sum;
  sum.shape.element = sizeof request.ballot[0];
  sum.shape.send.assign(1, sizeof request.ballot);
  sum.shape.receive = sum.shape.send;
  sum.receive.append(address_of(request.ballot.data()), sizeof request.ballot);
  sum.take(request.sequence.next());
  sum.arm(std::exchange(operation.after, &request.agreed), false);
  request.agreed.arm(nullptr, false);
  executor_.start(sum);
}

bool NicEngine::advance_agreement(Request& request) {
  Operation& step = request.agreement;
  if (request.state == State::failed) executor_.cancel(step);
  if (step.pending()) return true;
  try {
    if (request.state == State::failed) throw Error(request.error.value());
    if (step.error) throw Error(*step.error);
    TriggeredCall* call =
        request.call && request.ballot[0] == 0 && request.ballot[1] == 0 ? &*request.call : nullptr;
    if (call == nullptr) {
      explain_refusal(request);
      conclude(request, State::on_executor);
    } else if (request.state == State::exchanging) {
      call->connect();
      conclude(request, State::on_card);
    } else {
      request.state = State::exchanging;
      call->describe_exchange(step);
      step.take(request.sequence.next());
      step.arm(nullptr, false);
      executor_.start(step);
      return step.pending() || advance_agreement(request);
    }
  } catch (const Error& error) {
    request.state = State::failed;
    request.error = error;
    request.call.reset();
    executor_.refuse(request.agreed, error);
  }
  return false;
}

void NicEngine::conclude(Request& request, State state) {
  request.state = state;
  if (state == State::on_card) {
    const std::shared_ptr<const CardProgram>& program = request.call.value().program();
    request.operation->schedule = {program, &program->schedule};
    request.operation->is_triggered = true;
  } else {
    request.call.reset();
  }
  executor_.start(request.agreed);
}

// The job's first rank speaks for all, once.
void NicEngine::explain_refusal(const Request& request) {
  if (index(network_.self()) != 0 || std::exchange(has_explained_, true)) return;
  const char* why = request.ballot[0] > 0 ? "another rank's part does not fit" : "the ranks' sizes differ";
  on_note(request.operation,
          fmt::format("the card does not run it, as {}. Such calls run as under SIDELANE_ENGINE=thread",
                      request.error ? request.error->what() : why));
}

void NicEngine::on_trigger(Operation& operation) {
  Request& request = *requests_.at(&operation);
  running_.push_back(&request);
  request.call.value().start();
}

// The card lets go of a failed operation's buffers before its owner learns of the failure.
void NicEngine::on_finish(Operation& operation) {
  const auto found = operation.persistent ? requests_.find(&operation) : requests_.end();
  if (found == requests_.end() || found->second->state == State::on_executor) return;
  Request& request = *found->second;
  std::erase(running_, &request);
  if (!operation.error || request.state == State::failed) return;
  if (request.state == State::on_card) request.call.reset();
  request.state = State::failed;
  request.error = operation.error;
}

bool NicEngine::poll_card() {
  bool any = false;
  for (std::size_t i = running_.size(); i-- > 0;) {
    if (i >= running_.size()) continue;  // a failure has ended others too
    Operation& operation = *running_[i]->operation;
    TriggeredCall::Progress progress{};
    try {
      progress = running_[i]->call.value().poll();
    } catch (const Error& error) {
      Executor::fail_triggered(operation, error);
      continue;
    }
    if (progress == TriggeredCall::Progress::none) continue;
    executor_.advance_triggered(operation, progress == TriggeredCall::Progress::done);
    any = true;
  }
  return any;
}

bool NicEngine::progress() {
  bool any = poll_card();
  any |= executor_.progress();
  any |= agreeing_.remove_if(
             [&](const std::shared_ptr<Request>& request) { return !advance_agreement(*request); }) > 0;
  return any;
}

void NicEngine::watch(Clock::time_point now) {
  poll_card();
  executor_.watch(now);
}

// A peer that still waits for others cannot see from its counters that this rank has done its part.
void NicEngine::say_farewell(Request& request) {
  if (request.state != State::on_card || request.operation->pending()) return;
  executor_.tell_finished(*request.operation);
}

void NicEngine::retire(Operation& operation) {
  if (const auto node = requests_.extract(&operation)) {
    say_farewell(*node.mapped());
    node.mapped()->operation = nullptr;
    operation.is_triggered = false;
  }
  executor_.retire(operation);
}

void NicEngine::close(Clock::time_point deadline) {
  poll_card();
  for (const auto& [operation, request] : requests_) say_farewell(*request);
  executor_.close(deadline);
  abort(cancelled());
}

void NicEngine::abort(const Error& error) {
  executor_.abort(error);
  agreeing_.clear();
  requests_.clear();
  card_.reset();
}

}  // namespace sidelane::core
