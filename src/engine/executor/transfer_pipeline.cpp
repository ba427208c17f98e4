#include "engine/executor/transfer_pipeline.hpp"

#include <algorithm>

namespace sidelane::core {
namespace {

bool is_reduction(const StepState* step) {
  return step != nullptr &&
         (step->step->action == Action::reduce || step->step->action == Action::receive_reduce);
}

}  // namespace

Continuation TransferPipeline::counted(Execution& execution, Continuation done) {
  ++execution.transfers;
  return [&execution, done = std::move(done)] {
    --execution.transfers;
    execution.has_moved = true;
    done();
  };
}

void TransferPipeline::read(Execution& execution, Range range, std::byte* into, Continuation done) {
  data_.memory().start_read(*execution.operation, range, into, counted(execution, std::move(done)));
}

void TransferPipeline::copy(const StepState& giver, const StepState& step, Continuation done) {
  add({&step.execution(), &step, 0, step.bytes, std::move(done), &giver});
}

void TransferPipeline::divide(Execution& execution, Continuation done) {
  add({&execution, nullptr, 0, std::exchange(execution.undivided, 0), std::move(done)});
}

void TransferPipeline::deposit_frame(const StepState& step, std::uint64_t offset,
                                     std::span<const std::byte> frame, Continuation done) {
  copied_bytes_ += frame.size();
  add({&step.execution(),
       &step,
       offset,
       offset + frame.size(),
       std::move(done),
       nullptr,
       nullptr,
       {frame.begin(), frame.end()}});
}

void TransferPipeline::deposit_chunk(const StepState& step, std::uint64_t offset, std::span<std::byte> chunk,
                                     Continuation done) {
  const auto ahead = std::find_if(ahead_.begin(), ahead_.end(), [&](const SharedPiece& piece) {
    return piece->task->step == &step && piece->offset == offset;
  });
  if (ahead == ahead_.end()) {
    Task task{&step.execution(), &step,   offset,      offset + chunk.size(),
              std::move(done),   nullptr, chunk.data()};
    return needs_operand(&step) ? add(std::move(task)) : start_piece(std::make_shared<Task>(std::move(task)));
  }
  const SharedPiece piece = *ahead;
  ahead_.erase(ahead);
  Task& task = *piece->task;
  piece->data = task.chunk = chunk.data();
  task.done = [first = std::move(done), second = std::move(task.done)] {
    first();
    second();
  };
  on_input(piece);
}

bool TransferPipeline::fetch_operand(const StepState& step, std::uint64_t offset, std::uint64_t bytes,
                                     Continuation done) {
  // These chunks wait for a peer, so they must leave room for work that does not.
  if (!needs_operand(&step) || ahead_.size() >= most_operands_ahead || !chunks_.has_room(false)) return false;
  auto task =
      std::make_shared<Task>(Task{&step.execution(), &step, offset + bytes, offset + bytes, std::move(done)});
  task->pieces = 1;
  load_operand(ahead_.emplace_back(std::make_shared<Piece>(Piece{std::move(task), offset, bytes})));
  return true;
}

void TransferPipeline::drop_operands(const StepState& step) {
  std::erase_if(ahead_, [&](const SharedPiece& piece) {
    if (piece->task->step != &step) return false;
    on_input(piece);
    return true;
  });
}

bool TransferPipeline::needs_operand(const StepState* step) const {
  return is_reduction(step) && data_.address(step->execution(), step->step->own_operand()) == nullptr;
}

void TransferPipeline::add(Task task) {
  task.is_queued = true;
  waiting_.push(std::make_shared<Task>(std::move(task)));
}

void TransferPipeline::start_piece(const std::shared_ptr<Task>& task) {
  Execution& execution = *task->execution;
  const std::uint64_t bytes = std::min(task->end - task->next, execution.whole(chunk_bytes));
  const auto piece = std::make_shared<Piece>(Piece{task, task->next, bytes, task->chunk});
  task->next += bytes;
  ++task->pieces;
  copied_bytes_ -= task->frame.size();
  if (execution.error || (task->giver != nullptr && task->giver->context->error)) {
    task->next = task->end;
    return end(*piece);
  }
  if (piece->data == nullptr) piece->data = chunks_.take();
  if (task->giver != nullptr) {
    load(piece, task->giver->execution(), task->giver->step->source().slice(piece->offset, bytes),
         piece->data);
  } else if (task->step == nullptr) {
    load(piece, execution, {Space::receive, piece->offset, bytes}, piece->data);
  } else {
    std::copy(task->frame.begin(), task->frame.end(), piece->data);
    task->frame = std::vector<std::byte>();
  }
  if (needs_operand(task->step)) load_operand(piece);
  on_input(piece);
}

void TransferPipeline::load_operand(const SharedPiece& piece) {
  const StepState& step = *piece->task->step;
  piece->operand = chunks_.take();
  load(piece, step.execution(), step.step->own_operand().slice(piece->offset, piece->bytes), piece->operand);
}

void TransferPipeline::load(const SharedPiece& piece, Execution& execution, Range range, std::byte* into) {
  if (!execution.is_remote(range.space)) return data_.read(execution, range, into);
  ++piece->missing_inputs;
  read(execution, range, into, [this, piece] { on_input(piece); });
}

void TransferPipeline::on_input(const SharedPiece& piece) {
  if (--piece->missing_inputs > 0) return;
  const Task& task = *piece->task;
  const Execution& execution = *task.execution;
  const bool is_wanted = piece->data != nullptr && !execution.error;
  if (is_wanted && is_reduction(task.step)) {
    const std::byte* own = piece->operand != nullptr
                               ? piece->operand
                               : data_.address(execution, task.step->step->own_operand()) + piece->offset;
    DataPath::combine(*task.step, piece->data, own, piece->data, piece->bytes);
  } else if (is_wanted && task.step == nullptr) {
    core::divide(execution.operation->type, {piece->data, piece->bytes},
                 static_cast<int>(execution.peers.size()));
  }
  if (piece->operand != nullptr) chunks_.give_back(piece->operand);
  is_wanted ? store(piece) : end(*piece);
}

void TransferPipeline::store(const SharedPiece& piece) {
  const Task& task = *piece->task;
  Execution& execution = *task.execution;
  const Range target = task.step != nullptr ? task.step->step->target().slice(piece->offset, piece->bytes)
                                            : Range{Space::receive, piece->offset, piece->bytes};
  if (execution.is_remote(target.space)) {
    return data_.memory().start_write(*execution.operation, target, piece->data,
                                      counted(execution, [this, piece] { end(*piece); }));
  }
  data_.write(execution, target, piece->data);
  end(*piece);
}

void TransferPipeline::end(const Piece& piece) {
  Task& task = *piece.task;
  if (piece.data != task.chunk) chunks_.give_back(piece.data);
  --task.pieces;
  if (task.next < task.end) {
    if (!std::exchange(task.is_queued, true)) waiting_.push(piece.task);
  } else if (task.pieces == 0) {
    finished_.push(std::move(task.done));
  }
}

// A rank's copy to itself could fill the path to its memory, and the network would wait behind it. So beside
// messages it has no more under way than they have.
bool TransferPipeline::must_yield(const Task& task) {
  const Execution& execution = *task.execution;
  return task.giver != nullptr && execution.messages > 0 && task.pieces > 0 &&
         2 * task.pieces >= static_cast<int>(execution.transfers);
}

bool TransferPipeline::progress() {
  bool any = data_.memory().poll();
  std::erase_if(yielding_, [&](const std::shared_ptr<Task>& task) {
    if (must_yield(*task)) return false;
    waiting_.push(task);
    return true;
  });
  for (std::size_t turn = 0; turn < most_chunks && !waiting_.empty(); ++turn) {
    if (must_yield(*waiting_.front())) {
      yielding_.push_back(waiting_.pop());
      any = true;
      continue;
    }
    // A task that has pieces under way comes back when one of them ends.
    const bool is_first = waiting_.front()->pieces == 0;
    const bool has_room = chunks_.has_room(is_first);
    if (is_first && !has_room) break;
    const std::shared_ptr<Task> task = waiting_.pop();
    if (has_room) start_piece(task);
    task->is_queued = has_room && task->next < task->end && task->pieces < pieces_per_task;
    if (task->is_queued) waiting_.push(task);
    any = true;
  }
  for (; !finished_.empty(); any = true) finished_.pop()();
  return any;
}

}  // namespace sidelane::core
