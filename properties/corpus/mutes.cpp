#include "properties/corpus/mutes.h"

#include "properties/corpus/entry.h"
#include "properties/corpus/files.h"
#include "properties/corpus/renamed_causes.h"

namespace leakloop {
namespace {

/// An earlier release signed a crash of PyTorch by its signal and its place alone.
bool is_crash_without_frames(std::string_view signature) {
  return trimmed(cause_of(signature)).starts_with("SIG") &&
         signature.find(kBeforeNativePlace) == std::string_view::npos;
}

}  // namespace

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
      add(signature, comment);
      if (is_crash_without_frames(signature)) {
        warnings_.push_back(describe(
            loop::Refusal(here, fmt::format("`{}` mutes every such crash, new ones too; replace it with the "
                                            "signatures that it mutes, which name their native frames",
                                            signature)),
            path));
      }
    }
  } catch (const loop::Refusal& refusal) {
    throw std::runtime_error(describe(refusal, path));
  }
}

void Mutes::add(std::string_view signature, std::string_view reason) {
  std::erase_if(entries_, [&](const auto& entry) { return cause_of(entry.first) == cause_of(signature); });
  entries_.emplace_back(signature, reason);
}

std::optional<std::string> Mutes::reason_for(std::string_view signature) const {
  const std::string_view cause = cause_of(signature);
  for (const std::string_view wanted : {cause, cause.substr(0, cause.find(kBeforeNativePlace))}) {
    const auto found = std::ranges::find_if(
        entries_, [&](const auto& muted) { return is_same_cause(cause_of(muted.first), wanted); });
    if (found != entries_.end()) return found->second;
  }
  return std::nullopt;
}

}  // namespace leakloop
