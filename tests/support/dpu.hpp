// A sidelaned of the test's own on loopback, and clients of it.
#pragma once

#include <filesystem>

#include "base/socket.hpp"
#include "remote/client/joining.hpp"
#include "remote/protocol/admission.hpp"
#include "support/ranks.hpp"

namespace sidelane::test {

class TemporaryFile {
 public:
  TemporaryFile() = default;
  TemporaryFile(const TemporaryFile&) = delete;
  ~TemporaryFile() { std::filesystem::remove(path); }
  std::filesystem::path path = testing::TempDir() + fmt::format("sidelane-{:x}", core::random_number());
};

class Dpu {
 public:
  struct RunningJob {
    std::uint64_t id;
    std::string program;
    pid_t process;
    int ranks;
    std::uint64_t memory;
  };

  Dpu() : Dpu({"--workers=2"}) {}
  explicit Dpu(std::initializer_list<const char*> options);
  Dpu(const Dpu&) = delete;
  ~Dpu();

  [[nodiscard]] const core::Key& key() const { return key_; }
  [[nodiscard]] pid_t process() const { return process_; }
  [[nodiscard]] std::string log() const;
  [[nodiscard]] Job job(int ranks) const;

  [[nodiscard]] core::Channel connect() const;
  [[nodiscard]] core::Channel admitted() const;
  // A rank that has asked to join, and goes no further.
  [[nodiscard]] core::Channel introduce(const core::Key::Bytes& secret, int rank, int size,
                                        const char* program = "test", const char* host = "host") const;
  void status(const std::function<void(const control::Status&)>& look) const;
  // Oldest first, once there are that many.
  [[nodiscard]] std::vector<RunningJob> await_jobs(std::size_t count) const;
  // Runs a job, after which none must be left.
  void expect_serving() const;

  core::SocketAddress address;

 private:
  const core::ProviderStartUp start_up_;
  core::Key key_ = core::Key::random();
  TemporaryFile key_file_;
  TemporaryFile log_;
  pid_t process_ = 0;
};

// The fault with which the engine ends the connection.
std::string last_word(core::Channel& channel);

// Ranks 0 and 1 make one job, 2 and 3 the next, and so on.
Context connect_in_pairs(Rank& rank);

// A rank that writes its own descriptors, for a team of itself alone.
struct Forger {
  Forger(const Dpu& dpu, Rank& rank);

  // An all-to-all of `bytes` between these runs. Without a run, the engine asks for that buffer's data.
  void post(std::uint64_t bytes, std::optional<control::Run> from, std::optional<control::Run> to);
  // Returns the engine's verdict.
  std::string wait();
  std::string copy(std::uint64_t bytes, const control::Run& from, const control::Run& to) {
    post(bytes, from, to);
    return wait();
  }
  control::Run expose(std::span<int> memory, std::uint64_t access);

  core::Channel channel;
  core::BufferExporter exporter;
  core::ExportedBuffer exposure;
  int number;
};

}  // namespace sidelane::test
