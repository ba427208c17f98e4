#pragma once

#include <CLI/CLI.hpp>

namespace sidelane::cli {

// keygen, status and info. Each runs as its subcommand's callback, and throws sidelane::Error if it fails.
void add_engine_commands(CLI::App& app);

}  // namespace sidelane::cli
