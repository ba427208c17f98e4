// The receiving side of the protocol in wire.hpp, for frames that have been matched to a started step.
#pragma once

#include "engine/executor/copy_method_tuner.hpp"
#include "engine/executor/data_path.hpp"
#include "engine/executor/dependency_tracker.hpp"
#include "engine/executor/outbox.hpp"
#include "engine/executor/slot_table.hpp"
#include "engine/executor/staging.hpp"

namespace sidelane::core {

class Receiver {
 public:
  Receiver(Network& network, Outbox& outbox, DataPath& data, DependencyTracker& tracker)
      : network_(network), outbox_(outbox), data_(data), tracker_(tracker) {}

  void on_data(StepRef step, std::uint64_t offset, std::span<const std::byte> data);
  void on_offer(StepRef step, const RequestToSend& offer);
  void on_signal(Token signal);
  void on_lost(Peer peer);
  bool progress();

 private:
  struct Incoming {
    StepRef step;
    RequestToSend offer;
    std::byte* target = nullptr;  // if the bytes can land in their place
    Registration registration{};
    std::uint64_t granted = 0;
    int open_grants = 0;
    bool queued = false;  // in awaiting_chunk_
  };
  struct Grant {
    Token incoming;
    std::uint64_t offset;
    std::uint64_t bytes;
    std::byte* chunk;
  };

  bool prefers_ring(StepRef step, const RequestToSend& offer);
  void complete(StepRef step);
  void ask_for_frames(StepRef step, const RequestToSend& offer);
  void fetch_slice(Token token, Incoming& incoming);
  void grant_more(Token token, Incoming& incoming);
  void end(Token token, const Incoming& incoming);

  Network& network_;
  Outbox& outbox_;
  DataPath& data_;
  DependencyTracker& tracker_;
  SlotTable<Incoming> incoming_;
  SlotTable<Grant> grants_;
  Fifo<Token> fetching_;
  CopyMethodTuner ways_;
  StagingPool staging_{Writer::Role::target};
  Fifo<Token> awaiting_chunk_;
};

}  // namespace sidelane::core
