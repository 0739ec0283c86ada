#include "fuzz/campaign/working_corpus.h"

#include <fstream>

#include "properties/corpus/files.h"
#include "properties/generate/generator.h"
#include "properties/loop/parser.h"
#include "properties/loop/printer.h"

namespace leakloop::fuzz {

namespace fs = std::filesystem;

bool StoredLoop::is_prunable() const { return !is_regression() && is_named_by_hash(path); }

std::optional<StoredLoop> read_stored(const fs::path& path, const Complaint& complain) {
  try {
    StoredLoop stored{path, read_source(path)};
    stored.header = read_header(stored.text);
    const loop::Program program = loop::compile(loop::parse(stored.text));
    stored.input = loop::print(program.loop);
    stored.statements = loop::count_statements(program.loop);
    return stored;
  } catch (const loop::Refusal& refusal) {
    if (std::error_code ignored; fs::exists(fs::symlink_status(path, ignored)))
      complain(describe(refusal, path));
    return std::nullopt;
  }
}

fs::path store(const fs::path& folder, const std::string& input) {
  const generate::Specimen specimen = generate::predict(loop::parse(input));
  const Verdict verdict = expectation(specimen.prediction);
  const loop::Loop& loop = specimen.program.loop;
  fs::path path = folder / (hash_name(loop::print(loop)) + ".py");
  // What a campaign's budget leaves undecided, `replay` may decide.
  if (!fs::exists(path))
    write_atomically(path, verdict == Verdict::Undecided ? input : format_entry({verdict}, loop));
  return path;
}

WorkingCorpus::WorkingCorpus(fs::path folder, fs::path scratch, Complaint complain)
    : folder_(std::move(folder)), scratch_(std::move(scratch)), complain_(std::move(complain)) {
  make_folder(folder_);
  fetch();
}

void WorkingCorpus::fetch() {
  for (const fs::path& path : loop_files({folder_.string()})) {
    if (!seen_.insert(path).second) continue;
    const std::optional<StoredLoop> stored = read_stored(path, complain_);
    if (!stored || stored->input.size() > kMaxInputBytes) continue;
    const fs::path copy = scratch_ / hash_name(stored->input);
    seen_.insert(copy);
    std::ofstream(copy, std::ios::binary) << stored->input;
  }
}

void WorkingCorpus::publish() {
  for (const fs::directory_entry& entry : fs::directory_iterator(scratch_)) {
    if (seen_.contains(entry.path())) continue;
    try {
      // The mutator's text ends in a newline. Anything else is still being written, or was padded.
      const std::string text = read_source(entry.path());
      const std::string input = text.substr(0, text.find('\0'));
      if (!input.ends_with('\n')) continue;
      seen_.insert(store(folder_, input));
      seen_.insert(entry.path());
    } catch (const loop::Refusal&) {
      continue;  // libFuzzer has replaced it by a smaller one
    }
  }
}

}  // namespace leakloop::fuzz
