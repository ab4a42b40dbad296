#include "tools/apr/table.hpp"

#include <algorithm>

#include "core/base/utf8.hpp"

namespace apr::cli {
namespace {

size_t characters(std::string_view text) {
  return std::ranges::count_if(text, [](char byte) { return (byte & 0xc0) != 0x80; });
}

}  // namespace

std::string format_table(std::vector<Row> rows, std::string_view alignment, std::string_view indent) {
  std::vector<size_t> widths;
  for (Row& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i < row.size(); ++i)
      widths[i] = std::max(widths[i], characters(row[i] = utf8::printable(row[i])));
  }
  std::string table;
  for (const Row& row : rows) {
    std::string line(indent);
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string padding(widths[i] - characters(row[i]), ' ');
      line += (i < alignment.size() && alignment[i] == '>' ? padding + row[i] : row[i] + padding) + "  ";
    }
    table += line.substr(0, line.find_last_not_of(' ') + 1) + "\n";
  }
  return table;
}

}  // namespace apr::cli
