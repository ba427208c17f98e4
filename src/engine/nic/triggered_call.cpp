#include "engine/nic/triggered_call.hpp"

#include <thread>

#include "base/error.hpp"
#include "engine/signature.hpp"

namespace sidelane::core {
namespace {

using Counter = CardProgram::Counter;

std::shared_ptr<const CardProgram> compile(const Card& card, const Operation& operation,
                                           const Atomic& atomic) {
  if (atomic.most_bytes > 0 && is_floating(operation.type) && operation.float_mode != FloatMode())
    reject("the card rounds only to nearest");
  auto program = std::make_shared<const CardProgram>(
      compile_for_card(operation.shape, operation.team->topology, atomic.most_bytes, card.free_slots()));
  for (const Step& step : program->schedule.steps()) {
    if (step.has_peer() && step.bytes > card.largest_write()) reject("a message is too long for the card");
  }
  return program;
}

// A rank that sends nothing needs no `ready`, and then nothing is passed on either.
std::size_t counters_for(const CardProgram& program) {
  return program.work.empty() ? 1 : program.totals.size() + 1;
}

// On cxi a reset is a command, which takes a moment.
void reset(fid_cntr* counter) {
  check_fabric(fi_cntr_set(counter, 0), "fi_cntr_set");
  while (fi_cntr_read(counter) != 0) std::this_thread::yield();
}

}  // namespace

TriggeredCall::TriggeredCall(Card& card, const Operation& operation)
    : operation_(operation),
      atomic_(traits(operation.shape.collective).reduces() ? card.atomic(operation.type, operation.op)
                                                           : Atomic()),
      program_(compile(card, operation, atomic_)),
      memory_(find_memory()),
      queue_(program_->slots()),
      port_(card, counters_for(*program_), program_->slots()) {
  port_->counter(counters_for(*program_) - 1);
  const std::string address = port_->address();
  Greeting greeting{.address_bytes = address.size()};
  if (address.copy(greeting.address.data(), greeting.address.size()) < address.size())
    reject("the card's address is too long");
  for (std::uint64_t turn = 0; turn < 2 && !program_->work.empty(); ++turn)
    greeting.ready.at(turn) = expose(program_->signal, counter(Counter::ready, turn));

  for (const auto& [peer, messages] : program_->destinations) links_[peer].landings.resize(messages);
  for (const auto& [peer, source] : program_->sources) links_[peer];
  const auto tell = [&](const auto& value) {
    told_.insert(told_.end(), encode(value).begin(), encode(value).end());
  };
  for (const auto& [peer, link] : links_) {
    tell(greeting);
    if (!program_->sources.contains(peer)) continue;
    const CardProgram::Source& source = program_->sources.at(peer);
    for (const auto& [target, reduces] : source.arrivals)
      tell(Landing{expose(target, counter(source.counter, 0)), reduces ? 1U : 0U});
  }
  for (const Memory& memory : memory_) {
    if (!memory.bytes.empty()) port_->register_memory(memory.bytes, nullptr);
  }
}

std::array<TriggeredCall::Memory, 3> TriggeredCall::find_memory() const {
  const auto place = [](const Layout* layout, std::uint64_t bytes) {
    Memory memory;
    if (bytes == 0) return memory;
    const auto address = layout != nullptr ? layout->locate(0, bytes) : std::nullopt;
    if (!address) memory.copy = Mapping(bytes);
    memory.bytes = {address ? pointer_to(*address) : memory.copy.data(), bytes};
    return memory;
  };
  const Shape& shape = operation_.shape;
  return {program_->snapshots_input ? place(nullptr, shape.send.total())
                                    : place(&operation_.send, shape.stream_bytes(Space::send)),
          place(&operation_.receive, std::min(operation_.receive.size(), shape.stream_bytes(Space::receive))),
          place(nullptr, program_->signal.end())};
}

fid_cntr* TriggeredCall::counter(int number, std::uint64_t round) const {
  if (number == Counter::ready) return port_->counter(Counter::ready + round % 2);
  return port_->counter(number == Counter::rest ? 0 : number + 1);
}

RemoteMemory TriggeredCall::expose(Range range, fid_cntr* counter) {
  const Memory& memory = memory_[static_cast<std::size_t>(range.space)];
  return port_->register_memory(memory.bytes, counter).remote.advanced(range.offset);
}

std::uint64_t TriggeredCall::checksum() const {
  const auto [call, kind] =
      std::bit_cast<SignatureBytes>(Signature::of(operation_.shape, operation_.type, operation_.op));
  const int rank = operation_.rank();
  std::uint64_t sum = 0;
  for (const Step& step : program_->schedule.steps()) {
    if (!step.has_peer()) continue;
    const std::uint64_t way = step.receives() ? hash_pair(step.peer, rank) : hash_pair(rank, step.peer);
    const std::uint64_t message =
        hash_pair(hash_pair(way, hash_pair(call, kind)), hash_pair(step.message, step.bytes));
    sum += step.receives() ? -message : message;
  }
  return sum;
}

void TriggeredCall::describe_exchange(Operation& exchange) {
  exchange.describe(Collective::alltoallv);
  for (int peer = 0; peer < operation_.team->topology.size(); ++peer) {
    const auto bytes = [&](std::size_t landings) { return sizeof(Greeting) + landings * sizeof(Landing); };
    const auto link = links_.find(peer);
    const auto source = program_->sources.find(peer);
    const bool is_linked = link != links_.end();
    exchange.shape.send.append(
        is_linked ? bytes(source != program_->sources.end() ? source->second.arrivals.size() : 0) : 0);
    exchange.shape.receive.append(is_linked ? bytes(link->second.landings.size()) : 0);
  }
  heard_.resize(exchange.shape.receive.total());
  exchange.send.append(address_of(told_.data()), told_.size());
  exchange.receive.append(address_of(heard_.data()), heard_.size());
}

void TriggeredCall::connect() {
  std::span<const std::byte> rest = heard_;
  const auto take = [&]<class T>(T& value) {
    value = decode<T>(rest);
    rest = rest.subspan(sizeof value);
  };
  for (auto& [peer, link] : links_) {
    take(link.greeting);
    for (Landing& landing : link.landings) take(landing);
    const auto& address = link.greeting.address;
    link.address = port_->resolve({address.data(), std::min(address.size(), link.greeting.address_bytes)});
  }
}

void TriggeredCall::load_input() {
  const auto& [send, receive, scratch] = memory_;
  const Shape& shape = operation_.shape;
  if (send.copy.size() > 0)
    (program_->snapshots_input ? operation_.receive : operation_.send).pack(0, send.bytes);
  const bool is_input = shape.collective == Collective::bcast ? shape.root == operation_.rank()
                                                              : shape.in_place && !program_->snapshots_input;
  if (receive.copy.size() > 0 && is_input) operation_.receive.pack(0, receive.bytes);
  for (const auto& [from, to] : program_->copies)
    std::memmove(bytes_of(to).data(), bytes_of(from).data(), to.bytes);
}

void TriggeredCall::store_output() {
  if (memory_[static_cast<std::size_t>(Space::receive)].copy.size() == 0) return;
  for (const Step& step : program_->schedule.steps()) {
    if (step.bytes > 0 && step.has_target() && step.target_space == Space::receive)
      operation_.receive.unpack(step.target_offset, bytes_of(step.target()));
  }
}

fi_deferred_work& TriggeredCall::next_work(CardProgram::Trigger trigger) {
  fi_deferred_work& work = queue_[queued_++].work;
  work = {.threshold = trigger.threshold, .triggering_cntr = counter(trigger.counter, round_)};
  return work;
}

void TriggeredCall::queue_write(CardProgram::Trigger trigger, Range source, const Link& to,
                                const Landing& landing) {
  QueuedWork& next = queue_[queued_];
  fi_deferred_work& work = next_work(trigger);
  work.completion_cntr = counter(Counter::rest, round_);
  next.descriptor =
      port_->register_memory(memory_[static_cast<std::size_t>(source.space)].bytes, nullptr).descriptor;
  const RemoteMemory& target = landing.memory;
  if (landing.reduces != 0) {
    const std::size_t count = source.bytes / operation_.shape.element;
    next.elements_here = {bytes_of(source).data(), count};
    next.elements_there = {target.address, count, target.key[0]};
    next.atomic = {port_->endpoint(),
                   {&next.elements_here, &next.descriptor, 1, to.address, &next.elements_there, 1,
                    atomic_.type, atomic_.op, &work.context, 0},
                   0};
    work.op_type = FI_OP_ATOMIC;
    work.op.atomic = &next.atomic;
  } else {
    next.here = {bytes_of(source).data(), source.bytes};
    next.there = {target.address, source.bytes, target.key[0]};
    next.write = {port_->endpoint(),
                  {&next.here, &next.descriptor, 1, to.address, &next.there, 1, &work.context, 0},
                  0};
    work.op_type = FI_OP_WRITE;
    work.op.rma = &next.write;
  }
  port_->queue(work);
}

// No peer adds to a counter that is reset here. Sources wait for this round's signal, and destinations signal
// the next round only once they have this one's data.
void TriggeredCall::start() {
  ++round_;
  queued_ = 0;
  counted_ = 0;
  load_input();
  const int counters = program_->work.empty() ? 1 : static_cast<int>(program_->totals.size());
  for (int number = 0; number < counters; ++number) reset(counter(number, round_ + 1));

  for (const CardProgram::Work& work : program_->work) {
    if (work.peer) {
      const Link& to = links_.at(*work.peer);
      queue_write(work.trigger, work.source, to, to.landings[work.message]);
      continue;
    }
    fi_op_cntr& addition = queue_[queued_].addition = {counter(work.counter, round_), work.amount};
    fi_deferred_work& queued = next_work(work.trigger);
    queued.op_type = FI_OP_CNTR_ADD;
    queued.op.cntr = &addition;
    port_->queue(queued);
  }
  if (!program_->work.empty()) check_fabric(fi_cntr_add(counter(Counter::ready, round_), 1), "fi_cntr_add");
  for (const auto& [peer, source] : program_->sources) {
    const Link& to = links_.at(peer);
    queue_write({Counter::rest, 0}, program_->signal, to, {to.greeting.ready.at(round_ % 2), 0});
  }
}

// All work ends in `rest`, and `ready` is behind it.
TriggeredCall::Progress TriggeredCall::poll() {
  std::uint64_t counted = 0;
  bool is_done = true;
  for (int number = 0; number < std::ssize(program_->totals); ++number) {
    if (number == Counter::ready) continue;
    const std::uint64_t value = fi_cntr_read(counter(number, round_));
    counted += value;
    is_done &= value >= program_->totals[number];
  }
  port_->check_errors();
  if (!is_done) return std::exchange(counted_, counted) == counted ? Progress::none : Progress::some;
  port_->note_all_done();
  store_output();
  return Progress::done;
}

}  // namespace sidelane::core
