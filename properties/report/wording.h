#pragma once

// What the terminal's report and the page have in common.

#include "properties/plumbing/text.h"
#include "properties/report/report.h"

namespace leakloop {

struct Row {
  std::string label;  ///< empty if it goes on from the row before
  std::string text;
};

/// Of the rows that list what each period keeps.
constexpr std::string_view kKeptLabel = "keeps";

/// A report in words, before any layout.
struct Wording {
  std::string headline;
  int line = 0;      ///< the one to look at, if there is one
  std::string note;  ///< on that line
  /// The owners, shortened if they are many. A cycle ends in "back to" its first.
  Row chain_row;
  std::vector<std::string> chain;
  std::vector<Row> rows;
  std::string patch;  ///< the fix, as a unified diff
};

Wording word(const CheckedFile& file);

/// One figure over the iterations.
struct Series {
  std::string_view name;
  bool is_bytes = true;
  std::vector<std::int64_t> values;

  std::string format(std::int64_t value) const;
  /// The highest value in each of at most `count` equal stretches.
  std::vector<std::int64_t> thinned(std::size_t count) const;
};

/// Live bytes, reserved bytes and nodes, as far as the target knows them.
std::vector<Series> series_of(const Trace& trace);

}  // namespace leakloop
