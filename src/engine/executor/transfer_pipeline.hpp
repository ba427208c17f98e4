// Moves and reduces bytes that lie in remote memory, a chunk at a time and many chunks at once. A chunk's
// inputs are read, combined, and written, and no stage waits for another chunk's.
#pragma once

#include "base/fifo.hpp"
#include "engine/executor/data_path.hpp"
#include "messaging/chunk_pool.hpp"

namespace sidelane::core {

// Every `done` is called from progress(), once no transfer uses the buffers. After an operation has failed,
// nothing more is written for it.
class TransferPipeline {
 public:
  TransferPipeline(DataPath& data, ChunkPool& pool) : data_(data), chunks_(pool, most_chunks) {}

  // `into` is a chunk.
  void read(Execution& execution, Range range, std::byte* into, Continuation done);
  // Takes all of one step's source to another's target.
  void copy(const StepState& giver, const StepState& step, Continuation done);
  // Turns the result's sums into averages.
  void divide(Execution& execution, Continuation done);

  // These store or reduce what has come for a step. A chunk is used in place, and a frame is copied.
  void deposit_chunk(const StepState& step, std::uint64_t offset, std::span<std::byte> chunk,
                     Continuation done);
  void deposit_frame(const StepState& step, std::uint64_t offset, std::span<const std::byte> frame,
                     Continuation done);
  // Reads a reduction's own operand while the chunk for it is on its way. False if it does not. Otherwise
  // `done` is called in the end, after deposit_chunk() or drop_operands().
  bool fetch_operand(const StepState& step, std::uint64_t offset, std::uint64_t bytes, Continuation done);
  void drop_operands(const StepState& step);

  bool progress();
  // Of frames that wait for a chunk.
  [[nodiscard]] std::uint64_t copied_bytes() const { return copied_bytes_; }

 private:
  static constexpr std::size_t most_chunks = 32;
  static constexpr std::size_t most_operands_ahead = 16;
  static constexpr int pieces_per_task = 8;

  struct Task {
    Execution* execution = nullptr;   // whose memory is written
    const StepState* step = nullptr;  // null for a division
    std::uint64_t next = 0;           // offsets in the step
    std::uint64_t end = 0;
    Continuation done{};
    const StepState* giver = nullptr;  // unless the data has come already, as one of the next two
    std::byte* chunk = nullptr;
    std::vector<std::byte> frame{};
    int pieces = 0;  // under way
    bool is_queued = false;
  };
  struct Piece {
    std::shared_ptr<Task> task;
    std::uint64_t offset = 0;
    std::uint64_t bytes = 0;
    std::byte* data = nullptr;  // becomes the result; null if it never came
    std::byte* operand = nullptr;
    int missing_inputs = 1;
  };
  using SharedPiece = std::shared_ptr<Piece>;

  void add(Task task);
  void start_piece(const std::shared_ptr<Task>& task);
  void load(const SharedPiece& piece, Execution& execution, Range range, std::byte* into);
  void load_operand(const SharedPiece& piece);
  void on_input(const SharedPiece& piece);
  void store(const SharedPiece& piece);
  void end(const Piece& piece);
  [[nodiscard]] bool needs_operand(const StepState* step) const;
  static bool must_yield(const Task& task);
  static Continuation counted(Execution& execution, Continuation done);

  DataPath& data_;
  ChunkPool::Share chunks_;
  Fifo<std::shared_ptr<Task>> waiting_;          // for chunks; they take turns by the piece
  std::vector<std::shared_ptr<Task>> yielding_;  // to messages
  std::vector<SharedPiece> ahead_;               // whose data has not come
  Fifo<Continuation> finished_;
  std::uint64_t copied_bytes_ = 0;
};

}  // namespace sidelane::core
