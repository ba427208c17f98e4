// What keeps a DPU's jobs apart, and the ranks of one job from holding each other up.
#include <csignal>
#include <fstream>
#include <set>

#include "support/dpu.hpp"

namespace sidelane::test {
namespace {

using namespace std::chrono_literals;
using core::Channel;
using core::Key;
using testing::HasSubstr;

// What a process has open beside its standard streams, as "socket:[123]" and the like.
std::multiset<std::string> open_files(pid_t process) {
  std::multiset<std::string> files;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(fmt::format("/proc/{}/fd", process))) {
    if (std::stoi(entry.path().filename()) > 2) files.insert(std::filesystem::read_symlink(entry, ignored));
  }
  return files;
}

std::vector<std::string> lines_with(const std::string& text, std::string_view word) {
  std::vector<std::string> lines;
  std::istringstream stream(text);
  for (std::string line; std::getline(stream, line);) {
    if (line.find(word) != std::string::npos) lines.push_back(line);
  }
  return lines;
}

std::string about(pid_t process, std::string_view file) {
  return (std::ostringstream() << std::ifstream(fmt::format("/proc/{}/{}", process, file)).rdbuf()).str();
}

TEST(Daemon, OfFourJobsOneIsKilledAndOneIsAtItsLimitWhileTwoFinish) {
  const Dpu dpu({"--max-memory=2M"});
  enum { killed, greedy };
  std::atomic<bool> has_killed = false;
  testing::internal::CaptureStderr();
  run_threads(dpu.job(8), [&](Rank& rank) {
    const int job = rank.number / 2;
    Context context = connect_in_pairs(rank);
    std::vector<int> values(100000);
    const auto round = [&] {
      std::fill(values.begin(), values.end(), 1 + rank.number);
      context.world().post(bcast(values, 1)).wait();
      EXPECT_EQ(values, std::vector(values.size(), 2 + 2 * job));
    };
    // Status tells the first job by its one operation in flight.
    Request lonely = rank.number == 0 ? context.world().post(barrier()) : Request();
    pid_t victim = 0;
    EXPECT_TRUE(rank.number != 0 || eventually([&] {
                  dpu.status([&](const control::Status& status) {
                    for (const control::JobStatus* each : *status.jobs())
                      victim = each->in_flight() == 1 ? each->process() : victim;
                  });
                  return victim > 0;
                }));
    if (victim > 0) kill(victim, SIGKILL);
    rank.meet();
    if (job == killed) {
      EXPECT_THAT(error_of([&] {
                    if (rank.number == 1) round();
                    lonely.wait();
                  }),
                  HasSubstr("lost the DPU's engine"));
      has_killed = true;
    } else if (job == greedy) {
      std::vector<int> many(4 << 20);
      EXPECT_THAT(error_of([&] { context.world().post(alltoall(in_place, many)).wait(); }),
                  HasSubstr("past the limit of 2 MiB"));
    } else {
      for (int is_over = 0; is_over == 0;) {
        round();
        std::vector<int> vote{has_killed ? 1 : 0};
        context.world().post(allreduce(in_place, vote, Op::min)).wait();
        is_over = vote[0];
      }
      round();
    }
    rank.meet();
  });
  EXPECT_THAT(lines_with(testing::internal::GetCapturedStderr(), "lost the DPU's engine"),
              testing::SizeIs(1));
  dpu.expect_serving();
  EXPECT_THAT(lines_with(dpu.log(), "has lost its process to signal 9"), testing::SizeIs(1));
}

TEST(Daemon, OnlyAJobsSecretLeadsIntoIt) {
  const Dpu dpu;
  const Key::Bytes secret = Key::nonce();
  const Channel first = dpu.introduce(secret, 0, 3);
  const Dpu::RunningJob job = dpu.await_jobs(1)[0];
  Key::Bytes from_status{};
  std::memcpy(from_status.data(), &job.id, sizeof job.id);
  const Channel stranger = dpu.introduce(from_status, 1, 3);
  EXPECT_NE(dpu.await_jobs(2)[1].process, job.process);

  Channel twin = dpu.introduce(secret, 0, 3);
  EXPECT_THAT(last_word(twin), HasSubstr("rank 0 has joined the job before"));
  Channel misfit = dpu.introduce(secret, 1, 4);
  EXPECT_THAT(last_word(misfit), HasSubstr("the job has 3 ranks, not 4"));
  Channel second = dpu.introduce(secret, 1, 3);
  EXPECT_NE(second.await(core::Clock::now() + 30s).body_as_Link(), nullptr);
  EXPECT_TRUE(eventually([&] { return dpu.await_jobs(2)[0].ranks == 2; }));
}

TEST(Daemon, AJobsProcessHasLimitsAndNothingOfAnothers) {
  const Dpu dpu;
  std::vector<Channel> ranks;
  for (int job = 0; job < 2; ++job) {
    ranks.push_back(dpu.introduce(Key::nonce(), 0, 2));
    ranks.back().await(core::Clock::now() + 30s);
  }
  const std::vector jobs = dpu.await_jobs(2);
  std::multiset<std::string> others = open_files(dpu.process());
  others.merge(open_files(jobs[0].process));
  int sockets = 0;
  for (const std::string& file : open_files(jobs[1].process)) {
    if (!file.starts_with("socket:")) continue;
    ++sockets;
    EXPECT_FALSE(others.contains(file)) << file;
  }
  EXPECT_GE(sockets, 2);
  EXPECT_THAT(lines_with(about(jobs[1].process, "maps"), "memfd:"), testing::SizeIs(1));  // its own counters
  EXPECT_THAT(about(jobs[1].process, "limits"), testing::ContainsRegex("Max data size +[0-9]"));
  EXPECT_EQ(about(jobs[1].process, "oom_score_adj"), "500\n");
}

TEST(Daemon, AJobThatHangsKeepsNobodyWaiting) {
  const Dpu dpu;
  std::optional<Channel> rank = dpu.introduce(Key::nonce(), 0, 2);
  const pid_t process = dpu.await_jobs(1)[0].process;
  kill(process, SIGSTOP);
  run_job(dpu.job(2), [&](Rank& /*rank*/, Context& context) {
    context.world().post(barrier()).wait();
    EXPECT_EQ(dpu.await_jobs(2)[0].process, process);
    context.world().post(barrier()).wait();
  });
  kill(process, SIGCONT);
  rank.reset();
  dpu.expect_serving();
}

TEST(Daemon, WhatAClientCanSizeCountsAgainstItsMemory) {
  const Dpu dpu({"--max-memory=2M"});
  const auto is_at_the_limit = HasSubstr("past the limit of 2 MiB that sidelaned --max-memory sets");
  Channel of_a_huge_job = dpu.introduce(Key::nonce(), 0, 1000000);
  EXPECT_THAT(last_word(of_a_huge_job), is_at_the_limit);
  run_threads({1}, [&](Rank& rank) {
    const auto answer_to_many = [&](const std::function<void(Channel&, std::uint32_t)>& send) {
      Forger forger(dpu, rank);
      forger.channel.start_batch();
      for (std::uint32_t number = 1; number < 10000; ++number) send(forger.channel, number);
      return last_word(forger.channel);
    };
    EXPECT_THAT(answer_to_many([](Channel& channel, std::uint32_t number) {
                  const std::vector peers{0};
                  channel.send(control::CreateTeamDirect(channel.builder(), number, 0, &peers));
                }),
                is_at_the_limit);
    EXPECT_THAT(answer_to_many([](Channel& channel, std::uint32_t number) {
                  channel.send(control::CreateHold(channel.builder(), number - 1));
                }),
                is_at_the_limit);
  });
  dpu.expect_serving();
}

TEST(Daemon, ARankThatServesNoTransferHoldsUpNoOtherOfItsWorker) {
  const Dpu dpu({"--workers=1"});
  run_threads({3}, [&](Rank& rank) {
    std::vector<int> source(2 << 20, 1 + rank.number);
    std::vector<int> target(source.size());
    Forger forger(dpu, rank);
    const control::Run from = forger.expose(source, core::RankEnd::readable);
    const control::Run to = forger.expose(target, core::RankEnd::writable);
    // Over TCP, rank 0's memory is out of reach until it waits. Rank 1 is asked for its data, and never
    // answers.
    if (rank.number == 0) forger.post(from.bytes(), from, to);
    if (rank.number == 1) {
      forger.post(from.bytes(), std::nullopt, to);
      EXPECT_NE(forger.channel.await(core::Clock::now() + 30s).body_as_Fetch(), nullptr);
    }
    rank.meet();
    if (rank.number == 2) {
      EXPECT_EQ(forger.copy(from.bytes(), from, to), "no error");
    }
    rank.meet();
    if (rank.number == 0) {
      EXPECT_EQ(forger.wait(), "no error");
    }
    EXPECT_EQ(target == source, rank.number != 1);
  });
  dpu.expect_serving();
}

TEST(Daemon, RanksOfAWorkerShareItsEndpoints) {
  const Dpu dpu({"--workers=2"});
  const auto descriptors_for = [&](int ranks) {
    std::size_t descriptors = 0;
    Job job = dpu.job(ranks);
    job.settings["SIDELANE_TRANSPORT"] = "fabric";
    run_job(job, [&](Rank& rank, Context& context) {
      const std::vector<int> sent(ranks * 20000, rank.number);
      std::vector<int> received(sent.size());
      context.world().post(alltoall(sent, received)).wait();
      EXPECT_EQ(received.back(), ranks - 1);
      rank.meet();
      if (rank.number == 0) descriptors = open_files(dpu.await_jobs(1)[0].process).size();
    });
    return descriptors;
  };
  // Its control connection and its link, and some slack for connections that were made from both ends.
  EXPECT_LE(descriptors_for(12), descriptors_for(4) + 8 * 2 + 8);
}

}  // namespace
}  // namespace sidelane::test
