#include "properties/fixes/patch.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <span>

namespace leakloop {
namespace {

constexpr std::size_t kContextLines = 3;

bool is_blank(std::string_view text) { return text.find_first_not_of(" \t") == std::string_view::npos; }

Edits in_order(const Edits& edits) {
  Edits sorted;
  for (const Edit& edit : edits)
    sorted.insert(std::ranges::upper_bound(sorted, edit.begin, {}, &Edit::begin), edit);
  return sorted;
}

/// Each line keeps its ending, as a diff needs.
std::vector<std::string> whole_lines(std::string_view text) {
  std::vector<std::string> lines;
  for (; !text.empty(); text.remove_prefix(lines.back().size()))
    lines.emplace_back(text.substr(0, std::min(text.find('\n'), text.size() - 1) + 1));
  return lines;
}

/// Lines that take the place of the old ones from `first` up to `last`.
struct Change {
  std::size_t first = 0;
  std::size_t last = 0;
  std::vector<std::string> lines;
};

std::string marked(char mark, std::span<const std::string> lines) {
  std::string text;
  for (const std::string& line : lines)
    text += mark + line + (line.ends_with('\n') ? "" : "\n\\ No newline at end of file\n");
  return text;
}

/// Edits that touch one line become one change.
std::vector<Change> changes_of(std::string_view source, std::span<const std::string> old,
                               std::span<const Edit> edits) {
  const auto line_at = [&](std::size_t offset) {
    return std::min<std::size_t>(std::ranges::count(source.substr(0, offset), '\n'), old.size() - 1);
  };
  std::vector<Change> changes;
  while (!edits.empty()) {
    Change change{line_at(edits[0].begin)};
    std::size_t done = 0;
    for (const std::string& line : old.first(change.first)) done += line.size();
    std::size_t end = done;
    std::string text;
    for (; !edits.empty() && (change.last == 0 || line_at(edits[0].begin) < change.last);
         edits = edits.subspan(1)) {
      text += std::string(source.substr(done, edits[0].begin - done)) + edits[0].text;
      done = edits[0].end;
      change.last = line_at(done) + 1;
    }
    for (std::size_t line = change.first; line < change.last; ++line) end += old[line].size();
    change.lines = whole_lines(text + std::string(source.substr(done, end - done)));
    while (change.first < change.last && !change.lines.empty() && change.lines.front() == old[change.first]) {
      change.lines.erase(change.lines.begin());
      ++change.first;
    }
    while (change.first < change.last && !change.lines.empty() &&
           change.lines.back() == old[change.last - 1]) {
      change.lines.pop_back();
      --change.last;
    }
    changes.push_back(std::move(change));
  }
  return changes;
}

}  // namespace

std::string_view Editor::before(const loop::Stmt& stmt) const {
  std::string_view text = source_.substr(0, stmt.span.begin);
  if (text.starts_with("\xef\xbb\xbf")) text.remove_prefix(3);
  return text.substr(text.find_last_of("\r\n") + 1);
}

Edit Editor::insert_before(const loop::Stmt& stmt, std::string_view statement) const {
  const std::string separator =
      is_blank(before(stmt)) ? fmt::format("{}{}", line_break(), before(stmt)) : "; ";
  return {stmt.span.begin, stmt.span.begin, std::string(statement) + separator};
}

Edit Editor::insert_after(const loop::Stmt& stmt, std::string_view statement) const {
  if (!is_blank(before(stmt))) return {stmt.span.end, stmt.span.end, fmt::format("; {}", statement)};
  const std::size_t end = std::min(source_.find_first_of("\r\n", stmt.span.end), source_.size());
  return {end, end, fmt::format("{}{}{}", line_break(), before(stmt), statement)};
}

Edit Editor::enclose(const loop::Stmt& first, const loop::Stmt& last, std::string_view header,
                     std::string_view text) const {
  const std::string_view step = before(first).ends_with('\t') ? "\t" : "    ";
  std::string block = fmt::format("{}:{}{}", header, line_break(), before(first));
  if (text.empty()) text = source_.substr(first.span.begin, last.span.end - first.span.begin);
  for (const std::string& line : whole_lines(text))
    block += (line.find_first_not_of(" \t\r\n") == std::string::npos ? "" : std::string(step)) + line;
  return {first.span.begin, last.span.end, block};
}

std::string Editor::apply(const Edits& edits) const {
  std::string text;
  std::size_t done = 0;
  for (const Edit& edit : in_order(edits)) {
    text += std::string(source_.substr(done, edit.begin - done)) + edit.text;
    done = edit.end;
  }
  return text + std::string(source_.substr(done));
}

std::string Editor::hunks(const Edits& edits) const {
  const std::vector<std::string> old = whole_lines(source_);
  const auto lines = [&](std::size_t first, std::size_t last) {
    return std::span(old).subspan(first, last - first);
  };
  const std::vector<Change> changes = changes_of(source_, old, in_order(edits));
  std::string text;
  std::size_t added = 0;
  std::size_t removed = 0;
  for (auto change = changes.begin(); change != changes.end();) {
    const std::size_t start = change->first - std::min(change->first, kContextLines);
    const std::size_t new_start = start + added - removed;
    std::size_t done = start;
    std::string body;
    for (; change != changes.end() && (body.empty() || change->first <= done + 2 * kContextLines); ++change) {
      body += marked(' ', lines(done, change->first)) + marked('-', lines(change->first, change->last)) +
              marked('+', change->lines);
      added += change->lines.size();
      removed += change->last - change->first;
      done = change->last;
    }
    const std::size_t end = std::min(done + kContextLines, old.size());
    text += fmt::format("@@ -{},{} +{},{} @@\n{}{}", start + 1, end - start, new_start + 1,
                        end + added - removed - new_start, body, marked(' ', lines(done, end)));
  }
  return text;
}

std::string unified_diff(const std::string& file, std::string_view hunks) {
  std::filesystem::path path = std::filesystem::proximate(file);
  // Neither tool follows a path that leaves the current folder, so such a patch is for the file's own folder.
  if (path.empty() || *path.begin() == "..") path = path.filename();
  // A tab ends a name that has a space in it.
  const std::string name = path.string() + (path.string().find(' ') != std::string::npos ? "\t" : "");
  return fmt::format("--- a/{0}\n+++ b/{0}\n{1}", name, hunks);
}

}  // namespace leakloop
