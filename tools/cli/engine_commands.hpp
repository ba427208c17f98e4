// The subcommands about engines. Each throws sidelane::Error if it fails.
#pragma once

#include <string>

namespace CLI {  // NOLINT(readability-identifier-naming)
class App;
}

namespace sidelane::cli {

// They run as their subcommands' callbacks.
void add_engine_commands(CLI::App& app);

struct StatusOptions {
  std::string engine;
  std::string key_file;
  bool as_json = false;
};
void show_status(const StatusOptions& options);
void show_info();

struct RoutesOptions {
  bool is_wanted = false;
  int ranks = 2;
  int hosts = 1;
};
void show_routes(const RoutesOptions& options);

}  // namespace sidelane::cli
