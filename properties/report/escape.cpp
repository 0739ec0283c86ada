#include "properties/report/escape.h"

#include <fmt/core.h>

#include "properties/plumbing/json.h"

namespace leakloop {

std::string printable(std::string_view text) {
  const auto valid = Json::parse(dump(Json(text))).get<std::string>();
  std::string result;
  for (std::size_t i = 0; i < valid.size();) {
    const auto byte = [&](std::size_t ahead) { return static_cast<unsigned char>(valid[i + ahead]); };
    std::size_t barred = 0;  // the length of a character that must not pass
    if ((byte(0) < ' ' && byte(0) != '\n' && byte(0) != '\t') || byte(0) == 0x7f) barred = 1;
    if (byte(0) == 0xc2 && byte(1) < 0xa0) barred = 2;
    if (byte(0) == 0xef && byte(1) == 0xbf && byte(2) >= 0xbe) barred = 3;  // XML has no U+FFFE or U+FFFF
    result += barred > 0 ? std::string_view("\ufffd") : std::string_view(&valid[i], 1);
    i += std::max<std::size_t>(barred, 1);
  }
  return result;
}

std::string markup_escaped(std::string_view text) {
  std::string result;
  for (const char c : printable(text)) {
    const bool special = std::string_view("&<>\"'").find(c) != std::string_view::npos;
    result += special ? fmt::format("&#{};", static_cast<int>(c)) : std::string(1, c);
  }
  return result;
}

std::string markdown_escaped(std::string_view text) {
  std::string result;
  for (const char c : printable(text)) {
    if (std::string_view("\\`*_[]<>|&~$#!@").find(c) != std::string_view::npos) result += '\\';
    result += c == '\n' ? ' ' : c;
  }
  return result;
}

std::string markdown_block(std::string_view text, std::string_view language) {
  const std::string body = printable(text);
  std::string fence = "```";
  while (body.find(fence) != std::string::npos) fence += fence;
  return fmt::format("{0}{1}\n{2}{3}{0}\n", fence, language, body, body.ends_with('\n') ? "" : "\n");
}

}  // namespace leakloop
