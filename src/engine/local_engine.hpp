// The engine in its rank's own process.
#pragma once

#include "config/configuration.hpp"
#include "engine/engine.hpp"
#include "engine/executor/executor.hpp"

namespace sidelane::core {

class LocalEngine : public Engine, protected Listener {
 public:
  // Collective. `file` is as for a Network.
  LocalEngine(const Bootstrap& bootstrap, const Configuration& settings, const HostMap& where,
              Executor::Options options, std::shared_ptr<SharedFile> file = nullptr)
      : network_(bootstrap, settings, where, settings.job, 1, std::move(file)),
        executor_(network_, memory_, *this, keeping_registrations(options)),
        traits_{
            .polls_without_system_calls = network_.has_shared_memory() && network_.transports().size() == 1,
            .linger = network_.has_shared_memory() ? ring_linger : Clock::duration(),
            .is_over_tcp = network_.is_over_tcp(),
            .is_within_machine = network_.is_within_machine()} {}

  void start(Operation& operation) override { executor_.start(operation); }
  void cancel(Operation& operation) override { executor_.cancel(operation); }
  bool progress() override { return executor_.progress(); }
  void watch(Clock::time_point now) override { executor_.watch(now); }
  [[nodiscard]] bool busy() const override { return executor_.busy(); }
  bool take_completions() override { return executor_.take_completions(); }
  void close(Clock::time_point deadline) override { executor_.close(deadline); }
  void abort(const Error& error) override { executor_.abort(error); }

  void prepare_to_sleep(Sleeper& sleeper) override {
    for (Transport* transport : network_.transports()) sleeper.add(*transport, executor_.busy());
  }
  void retire(Operation& operation) override { executor_.retire(operation); }
  Mapping allocate(std::size_t bytes) override { return network_.allocate(bytes).mapping; }
  void forget(const Mapping& memory) override { network_.forget(memory); }

  [[nodiscard]] std::shared_ptr<SharedBuffers> shared_buffers() const { return network_.shared_buffers(); }
  [[nodiscard]] EngineTraits traits() const override { return traits_; }
  [[nodiscard]] const Hosts& hosts() const override { return network_.hosts(); }
  [[nodiscard]] std::string transports() const override { return network_.description(); }

 protected:
  static Executor::Options keeping_registrations(Executor::Options options) {
    options.keeps_registrations = true;
    return options;
  }

  Network network_;
  LocalMemory memory_;
  Executor executor_;
  EngineTraits traits_;
};

}  // namespace sidelane::core
