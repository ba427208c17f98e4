// What a reader of measurements needs to know of the job and its machine.
#pragma once

#include <string>

#include "bootstrap/bootstrap.hpp"

namespace sidelane::bench {

std::string library_name();

// Collective.
int count_hosts(const core::Bootstrap& job);
// A few lines on this rank's software, processor and settings.
std::string describe_job(const core::Bootstrap& job, int hosts);

}  // namespace sidelane::bench
