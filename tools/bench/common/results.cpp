#include "bench/common/results.hpp"

#include <unistd.h>
#include <nlohmann/json.hpp>

#include <filesystem>
#include <fstream>

#include "base/error.hpp"
#include "base/text.hpp"

namespace sidelane::bench {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void cannot_write(const std::string& path) {
  core::reject("cannot write {}: {}", path, std::generic_category().message(errno));
}

}  // namespace

Results::Results(const Options& options, std::string title, std::vector<Column> columns,
                 std::size_t expected_rows)
    : options_(options),
      title_(std::move(title)),
      columns_(std::move(columns)),
      expected_rows_(expected_rows) {
  if (options.json) return;
  fmt::print("{}\n{:<21}{:>10}  {:<9}", title_, "", "size", "");
  for (const Column& column : columns_) fmt::print("{:>15}", core::join(core::split(column.key, "_"), " "));
  fmt::print("\n");
  std::fflush(stdout);
}

void Results::add(Row row) {
  if (options_.json) {
    core::say(fmt::format("measured {} of {}", rows_.size() + 1, expected_rows_));
  } else {
    fmt::print("{:<21}{:>10}  {:<9}", row.subject, core::format_bytes(row.bytes), row.contender);
    for (std::size_t i = 0; i < columns_.size(); ++i)
      fmt::print("{:>15.{}f}", row.values[i], columns_[i].decimals);
    fmt::print("\n");
    std::fflush(stdout);
  }
  rows_.push_back(std::move(row));
}

void Results::finish() const {
  if (options_.json) {
    auto rows = nlohmann::ordered_json::array();
    for (const Row& row : rows_) {
      rows.push_back({{"subject", row.subject}, {"bytes", row.bytes}, {"contender", row.contender}});
      for (std::size_t i = 0; i < columns_.size(); ++i)
        rows.back()[std::string(columns_[i].key)] = row.values[i];
    }
    fmt::print("{}\n", nlohmann::ordered_json{{"format", 1}, {"title", title_}, {"results", rows}}.dump(2));
    std::fflush(stdout);
  }
  if (!options_.plot.empty()) replace_file(options_.plot, draw_svg(title_, columns_, rows_));
}

void check_writable(const std::string& path) {
  std::error_code ignored;
  const fs::file_status status = fs::status(path, ignored);
  if (fs::exists(status) && !fs::is_regular_file(status))
    core::reject("cannot write {}: it is not a regular file", path);
  if (access(fs::absolute(path).parent_path().c_str(), W_OK) != 0) cannot_write(path);
}

void replace_file(const std::string& path, std::string_view contents) {
  const std::string target = fs::weakly_canonical(path);
  const std::string draft = fmt::format("{}.{}", target, getpid());
  std::ofstream file(draft, std::ios::binary);
  file << contents;
  file.close();
  if (file && std::rename(draft.c_str(), target.c_str()) == 0) return;
  const int cause = errno;
  std::remove(draft.c_str());
  errno = cause;
  cannot_write(path);
}

}  // namespace sidelane::bench
