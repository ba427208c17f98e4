// What a rank tells the driver: the step that failed, crashed or hung, or a hash of all its results.
#pragma once

#include <span>

#include "step.hpp"

namespace generator {

// Names the present work in later messages, and renews the time limit.
void begin(int rank, const std::string& work);
// The rank counts as hung unless it calls this again within GENERATOR_SECONDS.
void renew_time_limit();
[[noreturn]] void fail(const std::string& what);

uint64_t hash_of(std::span<const unsigned char> bytes);
// The order does not matter, so threads may call it.
void add_result(uint64_t hash);
void print_results(int rank);

}  // namespace generator
