// Times an exercise on both contenders. They take turns, so that a machine's drift hits both alike.
#pragma once

#include "bench/common/work.hpp"
#include "bench/exercise.hpp"

namespace sidelane::bench {

// In microseconds: medians over the iterations, each taken on its slowest rank.
struct Times {
  double exposed;  // what the collective adds to the work; without work, its latency
  double post;
  double other_threads;  // processor time
};

struct Trial {
  int iterations = 0;  // 0: as many as fit `seconds`
  double seconds = 0.1;
  Worker* worker = nullptr;
  double work_us = 0;
  double test_every_us = 0;
};

struct Comparison {
  Times library;
  Times sidelane;
};

// Collective. Checks every result.
Comparison compare(Exercise& exercise, const Trial& trial);

// Blocking calls follow each other in rounds of a few milliseconds, and the root moves on with each. A rank
// writes each cache line that it sends and reads each that it receives, as a program does. That is timed too,
// as a copy that bypasses the cache only moves its cost there. Gives the time of a call in the median round.
Comparison compare_blocking(Exercise& exercise, int rounds);

// The median of each sample's largest value on any rank.
double slowest_median(std::vector<double> samples);

}  // namespace sidelane::bench
