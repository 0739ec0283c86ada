#pragma once

// Edits to the text of a loop. They leave its comments, its layout and its line endings as they are.

#include <string>
#include <vector>

#include "properties/loop/syntax.h"

namespace leakloop {

struct Edit {
  std::size_t begin = 0;
  std::size_t end = 0;
  std::string text;
};
/// These must not overlap. Those at one offset are applied in their order here.
using Edits = std::vector<Edit>;

class Editor {
 public:
  explicit Editor(std::string_view source) : source_(source) {}

  static Edit replace(const loop::Stmt& stmt, std::string text) {
    return {stmt.span.begin, stmt.span.end, std::move(text)};
  }
  Edit insert_before(const loop::Stmt& stmt, std::string_view statement) const;
  Edit insert_after(const loop::Stmt& stmt, std::string_view statement) const;
  /// Puts the statements from `first` to `last` into a block, with `text` in their place if that is not
  /// empty.
  Edit enclose(const loop::Stmt& first, const loop::Stmt& last, std::string_view header,
               std::string_view text = "") const;
  std::string_view text_of(const loop::Stmt& stmt) const {
    return source_.substr(stmt.span.begin, stmt.span.end - stmt.span.begin);
  }

  std::string apply(const Edits& edits) const;
  /// The hunks of a unified diff, without the two lines that name the file.
  std::string hunks(const Edits& edits) const;

 private:
  /// What stands before the statement in its line.
  std::string_view before(const loop::Stmt& stmt) const;
  std::string_view line_break() const {
    return source_.find("\r\n") != std::string_view::npos ? "\r\n" : "\n";
  }

  std::string_view source_;
};

/// The hunks, under a header with which `git apply` and `patch -p1` find the file.
std::string unified_diff(const std::string& file, std::string_view hunks);

}  // namespace leakloop
