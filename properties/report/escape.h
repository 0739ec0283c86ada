#pragma once

// File names and source text come from anywhere, and must stay text in every format.

#include <string>
#include <string_view>

namespace leakloop {

/// Valid UTF-8 with no control characters but newlines and tabs, so nothing that a terminal would obey.
std::string printable(std::string_view text);
/// For XML and HTML, in elements and in quoted attributes.
std::string markup_escaped(std::string_view text);
/// On one line, fit for a table cell.
std::string markdown_escaped(std::string_view text);
/// A fenced block that `text` cannot close.
std::string markdown_block(std::string_view text, std::string_view language = "");

}  // namespace leakloop
