#include "support/dpu.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <fstream>

namespace sidelane::test {

using namespace std::chrono_literals;
using core::Channel;
using core::Clock;

Dpu::Dpu(std::initializer_list<const char*> options) {
  key_.save(key_file_.path);
  const std::filesystem::path program =
      std::filesystem::read_symlink("/proc/self/exe").parent_path() / "../bin/sidelaned";
  std::vector<const char*> arguments{program.c_str(), "--listen=127.0.0.1:0", "--key-file",
                                     key_file_.path.c_str()};
  arguments.insert(arguments.end(), options);
  arguments.push_back(nullptr);
  const core::FileDescriptor output(open(log_.path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600),
                                    "open");
  process_ = fork();
  if (process_ < 0) core::fail_system_call("fork");
  if (process_ == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    dup2(output.get(), STDERR_FILENO);
    execv(arguments[0], const_cast<char**>(arguments.data()));
    _exit(1);
  }
  const std::string_view greeting = "listening on ";
  EXPECT_TRUE(eventually([&] { return log().find(greeting) != std::string::npos; })) << log();
  const std::string where = log().substr(log().find(greeting) + greeting.size());
  address = core::HostAndPort::parse(where.substr(0, where.find('\n')), 0).resolve()[0];
}

Dpu::~Dpu() {
  kill(process_, SIGTERM);
  int status = -1;
  waitpid(process_, &status, 0);
  EXPECT_EQ(status, 0) << log();
}

std::string Dpu::log() const { return (std::ostringstream() << std::ifstream(log_.path).rdbuf()).str(); }

Job Dpu::job(int ranks) const {
  return {ranks,
          1,
          {{"SIDELANE_ENGINE", "dpu"},
           {"SIDELANE_STRICT", "1"},
           {"SIDELANE_DPU", address.text()},
           {"SIDELANE_KEY_FILE", key_file_.path}}};
}

Channel Dpu::connect() const {
  core::Connecting connecting(address);
  EXPECT_EQ(connecting.result(10s), 0);
  return Channel(std::move(connecting.socket()));
}

Channel Dpu::admitted() const { return core::reach_engine({&address, 1}, key(), 0s); }

Channel Dpu::introduce(const core::Key::Bytes& secret, int rank, int size, const char* program,
                       const char* host) const {
  Channel channel = admitted();
  std::vector<std::uint8_t> bytes(secret.size());
  std::memcpy(bytes.data(), secret.data(), secret.size());
  channel.send(control::CreateJoinDirect(channel.builder(), &bytes, rank, size, 0, program, host));
  return channel;
}

void Dpu::status(const std::function<void(const control::Status&)>& look) const {
  Channel channel = admitted();
  channel.send(control::CreateStatusQuery(channel.builder()));
  look(core::expect<control::Status>(channel.await(Clock::now() + 30s)));
}

std::vector<Dpu::RunningJob> Dpu::await_jobs(std::size_t count) const {
  std::vector<RunningJob> jobs;
  EXPECT_TRUE(eventually([&] {
    jobs.clear();
    status([&](const control::Status& status) {
      for (const control::JobStatus* job : *status.jobs())
        jobs.push_back({job->id(), job->program()->str(), job->process(), job->ranks(), job->memory()});
    });
    return jobs.size() == count;
  })) << log();
  if (jobs.size() != count) core::reject("the engine has {} jobs, not {}", jobs.size(), count);
  return jobs;
}

void Dpu::expect_serving() const {
  run_job(job(2), [](Rank& /*rank*/, Context& context) {
    std::vector<int> values(20000, 1);
    context.world().post(allreduce(in_place, values, Op::sum)).wait();
    EXPECT_THAT(values, testing::Each(2));
  });
  std::ignore = await_jobs(0);
  status([&](const control::Status& status) { EXPECT_GE(status.completed(), 2); });
  EXPECT_THAT(log(), testing::Not(testing::HasSubstr("has failed with status")));
}

std::string last_word(Channel& channel) {
  return error_of([&] {
    for (;;) {
      if (const auto error = core::error_of(channel.await(Clock::now() + 30s).body_as_Fault()))
        throw Error(*error);
    }
  });
}

Context connect_in_pairs(Rank& rank) {
  return {rank.number % 2, 2, [&rank](std::span<const std::byte> mine, std::span<std::byte> all) {
            std::vector<std::byte> of_all_jobs(rank.size * mine.size());
            rank.allgather(mine, of_all_jobs);
            std::copy_n(of_all_jobs.begin() + rank.number / 2 * std::ssize(all), all.size(), all.begin());
          }};
}

Forger::Forger(const Dpu& dpu, Rank& rank) : channel(dpu.admitted()), number(rank.number) {
  const core::Bootstrap bootstrap = rank.bootstrap();
  core::Configuration settings = core::agree_on_settings(bootstrap);
  settings.engine = core::Placement::dpu;
  join_engine(bootstrap, core::HostMap(bootstrap), settings, channel, exporter);
  const std::vector peers{number};
  channel.send(control::CreateTeamDirect(channel.builder(), 0, 0, &peers));
}

void Forger::post(std::uint64_t bytes, std::optional<control::Run> from, std::optional<control::Run> to) {
  core::MessageBuilder& builder = channel.builder();
  const auto buffer = [&](const std::optional<control::Run>& run) {
    const std::vector runs = run ? std::vector{*run} : std::vector<control::Run>();
    return control::CreateBufferDirect(builder, control::CreateBlocks(builder, 1, bytes),
                                       run ? run->bytes() : bytes, nullptr, &runs);
  };
  channel.send(control::CreatePost(builder, 0, -1, 0, 0, 0, 0, SIDELANE_ALLTOALL, false, 0, 0, 0, false,
                                   false, buffer(from), buffer(to)));
}

std::string Forger::wait() {
  return error_of([&] {
    const auto& done =
        core::expect<control::Done>(channel.await(Clock::now() + 30s, [&](core::Sleeper& sleeper) {
          exporter.link()->serve();
          sleeper.add({.limit = 1ms});
        }));
    if (const auto error = core::error_of(done.fault())) throw Error(*error);
  });
}

control::Run Forger::expose(std::span<int> memory, std::uint64_t access) {
  EXPECT_TRUE(exporter.expose(std::as_bytes(memory), access, exposure));
  return exposure.runs.back();
}

}  // namespace sidelane::test
