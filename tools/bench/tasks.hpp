// What the benchmark program can do. Each task is collective, and rank 0 prints.
#pragma once

#include "api/context.hpp"
#include "bench/common/options.hpp"
#include "bootstrap/bootstrap.hpp"

namespace sidelane::bench {

void bench_collectives(const Options& options, const core::Bootstrap& job);
void bench_blocking(const Options& options, const core::Bootstrap& job);
void bench_fabric(const Options& options, const core::Bootstrap& job);
void tune(const Options& options, const core::Bootstrap& job);
// False if a path is at fault. Sidelane must not have been started yet.
bool check(const Options& options, const core::Bootstrap& job);
// Runs persistent collectives, and says how many the card has taken. Throws on all ranks for a wrong result.
std::string check_card(core::Context& context, const core::Bootstrap& job);

}  // namespace sidelane::bench
