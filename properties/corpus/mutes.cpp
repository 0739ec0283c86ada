#include "properties/corpus/mutes.h"

#include "properties/corpus/entry.h"
#include "properties/corpus/files.h"
#include "properties/corpus/renamed_causes.h"

namespace leakloop {

void Mutes::add_file(const std::filesystem::path& path) {
  try {
    const std::string text = read_source(path);
    if (text.find('\0') != std::string::npos) throw loop::Refusal({1, 1}, "this is not UTF-8 text");
    int number = 0;
    for (const std::string_view line : lines_of(text)) {
      const loop::Position here{++number, 1};
      const std::size_t hash = std::min(line.find('#'), line.size());
      const std::string_view signature = trimmed(line.substr(0, hash));
      const std::string_view comment = trimmed(line.substr(std::min(hash + 1, line.size())));
      if (signature.empty()) {
        if (lower_case(trimmed(check_of(comment))) == "leakloop" && comment != check_of(comment))
          require_known_format(trimmed(cause_of(comment)), here);
        continue;
      }
      if (signature.find(": ") == std::string_view::npos)
        throw loop::Refusal(here, "expected a signature, such as `liveness: saved -> own node`");
      if (comment.empty()) throw loop::Refusal(here, "a muted signature needs a reason, after a `#`");
      reasons_[std::string(cause_of(signature))] = comment;
    }
  } catch (const loop::Refusal& refusal) {
    throw std::runtime_error(describe(refusal, path));
  }
}

std::optional<std::string> Mutes::reason_for(std::string_view signature) const {
  const auto found = std::ranges::find_if(
      reasons_, [&](const auto& muted) { return is_same_cause(muted.first, cause_of(signature)); });
  return found == reasons_.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace leakloop
