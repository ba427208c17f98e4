#include "base/error.hpp"

#include <gtest/gtest.h>
#include <unistd.h>

#include <array>
#include <future>

#include "base/system.hpp"

namespace sidelane::test {
namespace {

TEST(Diagnostics, WaitForHydraToReadThemAsAnAbortWouldDropThem) {
  std::array<int, 2> ends{};
  ASSERT_EQ(pipe(ends.data()), 0);
  const core::FileDescriptor reader(ends[0], "pipe");
  const core::FileDescriptor writer(ends[1], "pipe");
  const core::FileDescriptor original(dup(STDERR_FILENO), "dup");
  setenv("MPI_LOCALNRANKS", "1", 1);
  dup2(writer.get(), STDERR_FILENO);

  const core::Clock::time_point start = core::Clock::now();
  auto saying = std::async(std::launch::async, [] { core::say("why"); });
  const bool has_returned = saying.wait_for(std::chrono::milliseconds(200)) == std::future_status::ready;
  const bool may_have_given_up = core::Clock::now() - start >= std::chrono::seconds(2);
  std::array<char, 64> line{};
  const ssize_t bytes = read(reader.get(), line.data(), line.size() - 1);
  saying.get();
  dup2(original.get(), STDERR_FILENO);
  unsetenv("MPI_LOCALNRANKS");

  EXPECT_TRUE(!has_returned || may_have_given_up);
  EXPECT_GT(bytes, 0);
  EXPECT_STREQ(line.data(), "sidelane: why\n");
}

}  // namespace
}  // namespace sidelane::test
