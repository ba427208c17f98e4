// The frames between engines while a collective runs, in threads or on DPUs: damaged, repeated, and from the
// wrong sender or route. Any result will do, but no stray access.
#include "fuzz/input.hpp"
#include "remote/daemon/shared_endpoint.hpp"
#include "support/faulty_net.hpp"
#include "transport/shm/shm_transport.hpp"

namespace {

using namespace sidelane;

// The real transport's views, with every message described as lying in one shared buffer.
class SharedBuffer final : public core::Reader {
 public:
  core::RemoteMemory describe(const std::byte* /*local*/) override {
    return shm_.abilities().reader->describe(buffer_.mapping.data());
  }
  const std::byte* view(const core::RemoteMemory& remote, std::uint64_t bytes) override {
    return shm_.abilities().reader->view(remote, bytes);
  }
  bool should_read(core::Peer /*peer*/, std::uint64_t /*bytes*/) override { return false; }
  bool read(core::Peer /*peer*/, const core::RemoteMemory& /*remote*/,
            std::span<std::byte> /*into*/) override {
    std::abort();  // it was never allowed
  }
  bool is_connected(core::Peer /*peer*/) override { return true; }

 private:
  core::Bootstrap alone_{
      0, 1, [](const void* mine, void* all, std::size_t bytes) { std::memcpy(all, mine, bytes); }};
  core::HostMap where_{alone_};
  core::ShmTransport shm_{
      std::make_shared<core::SharedFile>(alone_, where_, core::ShmTransport::bytes_for(where_)), where_, 1,
      false};
  core::SharedMemory buffer_ = shm_.allocate(core::page_size());
};

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static SharedBuffer shared;
  test::FuzzInput input(data, size);
  const auto collective = static_cast<core::Collective>(input.below(core::collective_count));
  const int ranks = 2 + input.below(2);
  const std::uint64_t seed = input.byte();
  const test::Case model{collective,   ranks, 0,    seed % 2 == 0,
                         input.byte(), 1,     seed, test::random_graph(ranks, seed)};
  const auto tamper = [&](test::FaultyJob::Frame& frame) {
    constexpr std::size_t longest_header =
        sizeof(daemon::SharedEndpoint::Address) + sizeof(core::Envelope) + sizeof(core::RequestToSend);
    const int choice = input.below(16);
    if (choice == 1) frame.bytes.resize(input.byte());
    if (choice == 2) frame.from = core::Peer{input.below(5) - 1};
    if (choice == 3) frame.is_local = !frame.is_local;
    if (choice == 4) frame.copies = input.below(4);
    input.damage(std::span(frame.bytes).first(std::min(frame.bytes.size(), longest_header)));
  };
  test::FaultyJob::Plan plan{.seed = seed, .tamper = tamper, .reader = seed % 4 < 2 ? &shared : nullptr};
  plan.is_on_dpus = seed % 5 < 2;
  if (seed % 3 == 0) plan.eager_budget = 4 * core::KiB;
  test::FaultyJob(model, {}, plan).run();
  return 0;
}
