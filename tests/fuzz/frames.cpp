// The frames between engines, damaged on their way while a collective runs. Any result will do, but no stray
// access.
#include "fuzz/input.hpp"
#include "support/faulty_net.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace sidelane;
  test::FuzzInput input(data, size);
  const auto collective = static_cast<core::Collective>(input.below(core::collective_count));
  const int ranks = 2 + input.below(2);
  const std::uint64_t seed = input.byte();
  const test::Case model{collective,   ranks, 0,    seed % 2 == 0,
                         input.byte(), 1,     seed, test::random_graph(ranks, seed)};
  const auto tamper = [&](std::vector<std::byte>& frame) {
    constexpr std::size_t longest_header = sizeof(core::Envelope) + sizeof(core::RequestToSend);
    if (input.below(8) == 1) frame.resize(input.byte());
    input.damage(std::span(frame).first(std::min(frame.size(), longest_header)));
  };
  test::FaultyJob(model, core::Selection(), {.seed = seed, .tamper = tamper}).run();
  return 0;
}
