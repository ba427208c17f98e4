// A persistent collective on a card: its program, its memory and its work, from the first start to the last.
#pragma once

#include "engine/nic/card.hpp"
#include "engine/nic/card_program.hpp"
#include "engine/operation.hpp"

namespace sidelane::core {

class TriggeredCall {
 public:
  // Throws if this rank's part does not fit the card.
  TriggeredCall(Card& card, const Operation& operation);

  [[nodiscard]] const std::shared_ptr<const CardProgram>& program() const { return program_; }
  // Over all ranks these add up to zero if each message is as long as its receiver expects.
  [[nodiscard]] std::uint64_t checksum() const;

  // Describes an all-to-all by which the ranks tell their peers where to write. Once it has run, connect().
  void describe_exchange(Operation& exchange);
  void connect();

  void start();
  enum class Progress { none, some, done };
  // When it is done, the result is in the operation's buffer. Throws if the card reports an error.
  Progress poll();

 private:
  // The card reads and writes a buffer that is one piece where it lies, and any other in a packed copy.
  struct Memory {
    Mapping copy;
    std::span<std::byte> bytes;
  };
  struct Greeting {
    std::array<RemoteMemory, 2> ready;
    std::array<char, 64> address{};
    std::uint64_t address_bytes = 0;
  };
  struct Landing {
    RemoteMemory memory;
    std::uint64_t reduces = 0;
  };
  // The provider may use all of it until the work is done.
  struct QueuedWork {
    fi_deferred_work work;
    fi_op_cntr addition;
    fi_op_rma write;
    fi_op_atomic atomic;
    iovec here;
    fi_rma_iov there;
    fi_ioc elements_here;
    fi_rma_ioc elements_there;
    void* descriptor;
  };
  struct Link {
    Greeting greeting;
    std::vector<Landing> landings;
    fi_addr_t address = FI_ADDR_NOTAVAIL;
  };

  std::array<Memory, 3> find_memory() const;
  [[nodiscard]] std::span<std::byte> bytes_of(Range range) const {
    return memory_[static_cast<std::size_t>(range.space)].bytes.subspan(range.offset, range.bytes);
  }
  // A destination may signal the next round before this rank has ended the last, so two take turns as
  // `ready`.
  [[nodiscard]] fid_cntr* counter(int number, std::uint64_t round) const;
  RemoteMemory expose(Range range, fid_cntr* counter);
  void load_input();
  void store_output();
  fi_deferred_work& next_work(CardProgram::Trigger trigger);
  void queue_write(CardProgram::Trigger trigger, Range source, const Link& to, const Landing& landing);

  const Operation& operation_;
  Atomic atomic_;
  std::shared_ptr<const CardProgram> program_;
  std::array<Memory, 3> memory_;  // by space
  std::vector<QueuedWork> queue_;
  Card::Lease port_;  // after what the card may use
  std::vector<std::byte> told_;
  std::vector<std::byte> heard_;
  std::map<int, Link> links_;
  std::size_t queued_ = 0;
  std::uint64_t round_ = 0;
  std::uint64_t counted_ = 0;  // by all counters, at the last poll
};

}  // namespace sidelane::core
