// The benchmark's results as a table, as JSON and as a plot.
#pragma once

#include <string>
#include <vector>

#include "bench/common/options.hpp"

namespace sidelane::bench {

struct Column {
  std::string_view key;  // in JSON, and with spaces in the table
  int decimals;
  bool is_plotted;
};

struct Row {
  std::string subject;
  std::uint64_t bytes;
  std::string contender;
  std::vector<double> values;  // one for each column
};

// A table is printed row by row. JSON comes at the end, so progress goes to standard error meanwhile.
class Results {
 public:
  Results(const Options& options, std::string title, std::vector<Column> columns, std::size_t expected_rows);
  void add(Row row);
  void finish() const;

 private:
  const Options& options_;
  std::string title_;
  std::vector<Column> columns_;
  std::size_t expected_rows_;
  std::vector<Row> rows_;
};

// A panel for each subject and plotted column, with logarithmic axes and a line for each contender.
std::string draw_svg(std::string_view title, const std::vector<Column>& columns,
                     const std::vector<Row>& rows);

// The old file stays whole unless the new one is.
void replace_file(const std::string& path, std::string_view contents);
// So that a long run does not end in vain.
void check_writable(const std::string& path);

}  // namespace sidelane::bench
