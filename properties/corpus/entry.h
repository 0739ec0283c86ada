#pragma once

// A saved loop. Its comments record what it should give; docs/corpus.md has the format.

#include "properties/check/check.h"
#include "properties/plumbing/text.h"

namespace leakloop {

constexpr int kFormatVersion = 1;

/// The line of a header that marks a closed step begins with this, and names the framework.
constexpr std::string_view kStepLine = "# closed step: ";

struct Header {
  Verdict verdict = Verdict::Steady;  ///< the correct one: with no bug in the target
  std::string signature;
  std::vector<std::string> defects;  ///< planted ones that bring the signature about
  std::string torch;                 ///< the versions of PyTorch in which it has that signature
  std::string target;                ///< the framework, if the file is a closed step
  std::string versions;              ///< those of that framework in which it has that signature
  std::vector<std::pair<std::string, std::string>>
      notes;           ///< labelled lines for people, which are not read back
  std::string device;  ///< It is empty for the cpu. A closed step needs the device that its first word names.
};

std::string format_entry(const Header& header, const loop::Loop& loop);

/// The comments that go before a loop's text.
std::string format_header(const Header& header);

/// Reads the keys from comments anywhere in the text, in upper or lower case. The result is empty if the text
/// records no verdict. Throws Refusal for a header that is damaged, contradicts itself, or has a newer
/// format.
std::optional<Header> read_header(std::string_view text);

/// The framework that the header of a closed step names. It is empty for any other text.
std::string framework_of(std::string_view text);

/// Whether the header has a signature of waste.
bool records_waste(std::string_view text);

/// Throws Refusal unless this leakloop reads that version of the format.
void require_known_format(std::string_view version, loop::Position where);

/// The name under which a campaign stores a loop for its coverage.
std::string corpus_file_name(std::string_view loop_text);

/// A file name that tells the signature.
std::string file_stem(std::string_view signature);

/// The options under which a signature can show.
CheckOptions options_for(std::string_view signature, CheckOptions options = {});

}  // namespace leakloop
