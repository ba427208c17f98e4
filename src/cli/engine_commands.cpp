#include "cli/engine_commands.hpp"

namespace sidelane::cli {

void add_engine_commands(CLI::App& /*app*/) {}

}  // namespace sidelane::cli
