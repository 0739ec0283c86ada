#include "properties/corpus/stored_loop.h"

#include "properties/corpus/files.h"
#include "properties/loop/parser.h"
#include "properties/loop/printer.h"
#include "properties/loop/unchecked.h"
#include "properties/loop/walk.h"

namespace leakloop {

bool StoredLoop::is_prunable() const { return !is_regression() && is_named_by_hash(path); }

std::optional<StoredLoop> read_stored(const std::filesystem::path& path, const Complaint& complain) {
  try {
    StoredLoop stored{path, read_source(path)};
    stored.header = read_header(stored.text);
    if (stored.is_step()) {
      stored.input = fmt::format("{}{}\n{}", kStepLine, stored.header->target, stored.text);
      return stored;
    }
    const loop::Loop loop = loop::without_unchecked_code(loop::compile(loop::parse(stored.text)));
    stored.input = loop::print(loop);
    stored.statements = loop::count_statements(loop);
    return stored;
  } catch (const loop::Refusal& refusal) {
    if (std::error_code ignored; std::filesystem::exists(std::filesystem::symlink_status(path, ignored)))
      complain(describe(refusal, path));
    return std::nullopt;
  }
}

}  // namespace leakloop
