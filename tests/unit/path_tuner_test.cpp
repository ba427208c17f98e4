#include "engine/path_tuner.hpp"

#include <gtest/gtest.h>

namespace sidelane::test {
namespace {

using core::Path;
using std::chrono::microseconds;

// Makes calls that take the given times, and returns how many of them Sidelane ran.
int calls_run_by_sidelane(core::PathTuner::Kind& kind, int calls, core::FunctionRef<int(Path)> time_of) {
  int ours = 0;
  for (int call = 0; call < calls; ++call) {
    const Path path = kind.path();
    ours += static_cast<int>(path == Path::sidelane);
    if (!kind.is_on_trial()) {
      kind.count_call();
    } else if (kind.count_trial_call(microseconds(time_of(path)), 100000) != nullptr) {
      kind.conclude();
    }
  }
  return ours;
}

TEST(PathTuner, KeepsToTheFasterPathAndFollowsAChange) {
  core::PathTuner::Kind kind(Path::sidelane);
  EXPECT_LT(calls_run_by_sidelane(kind, 10000, [](Path path) { return path == Path::library ? 90 : 100; }),
            50);
  const auto now_slower = [](Path path) { return path == Path::library ? 110 : 100; };
  calls_run_by_sidelane(kind, 4200, now_slower);
  EXPECT_GT(calls_run_by_sidelane(kind, 10000, now_slower), 9950);
}

TEST(PathTuner, IsNotMisledByPreemptedCalls) {
  core::PathTuner::Kind kind(Path::library);
  int calls = 0;
  const auto time_of = [&](Path path) {
    if (path == Path::library) return 100;
    return ++calls % 2 == 0 ? 5000 : 50;
  };
  EXPECT_GT(calls_run_by_sidelane(kind, 10000, time_of), 9950);
}

}  // namespace
}  // namespace sidelane::test
