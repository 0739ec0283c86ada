// The pickled dict that `torch.cuda.memory._dump_snapshot` writes, and PyTorch's memory viewer reads.

#include <unordered_map>

#include "properties/plumbing/json.h"
#include "properties/report/escape.h"
#include "properties/report/wording.h"

namespace leakloop {
namespace {

void append_little_endian(std::string& out, std::uint64_t value, int bytes) {
  for (; bytes > 0; --bytes, value >>= 8U) out += static_cast<char>(value & 0xffU);
}

/// Pickle protocol 2, for integers, strings, lists and dicts.
void pickle(const Json& value, std::string& out) {
  if (value.is_number()) {
    out += "\x8a\x08";  // LONG1
    append_little_endian(out, value.get<std::int64_t>(), 8);
  } else if (value.is_string()) {
    const auto& text = value.get_ref<const std::string&>();
    out += 'X';  // BINUNICODE
    append_little_endian(out, text.size(), 4);
    out += text;
  } else {
    out += value.is_object() ? "}(" : "](";
    for (const auto& [key, entry] : value.items()) {
      if (value.is_object()) pickle(Json(key), out);
      pickle(entry, out);
    }
    out += value.is_object() ? 'u' : 'e';  // SETITEMS, APPENDS
  }
}

class Snapshot {
 public:
  explicit Snapshot(const CheckedFile& file) : name_(printable(file.name)), lines_(lines_of(file.source)) {}

  std::string write(const Trace& trace) && {
    // Event by event, because a tree of them all would take twenty times the memory.
    std::string out = "\x80\x02}(";
    pickle("device_traces", out);
    out += "](](";
    for (const MemoryEvent& event : trace.memory_events) add(event, out);
    out += "ee";
    pickle("segments", out);
    Json segments = Json::array();
    for (const AllocatorState::Segment& each : trace.allocator.back().segments)
      segments.push_back(segment(each));
    pickle(segments, out);
    return out + "u.";
  }

 private:
  Json frames(int line) const {
    if (line < 1 || line > std::ssize(lines_)) return Json::array();
    std::string_view source = lines_[line - 1];
    source.remove_prefix(std::min(source.find_first_not_of(" \t"), source.size()));
    return Json::array({{{"filename", name_}, {"line", line}, {"name", printable(source.substr(0, 100))}}});
  }

  void add(const MemoryEvent& event, std::string& out) {
    using enum MemoryEvent::Kind;
    const auto entry = [&](std::string_view action) {
      pickle({{"action", action},
              {"addr", event.address},
              {"size", event.bytes},
              {"stream", 0},
              {"frames", frames(event.line)}},
             out);
    };
    if (event.kind == Allocate) made_at_[event.address] = event.line;
    if (event.kind == Free) entry("free_requested");
    entry(std::array{"alloc", "free_completed", "segment_alloc",
                     "segment_free"}[static_cast<std::size_t>(event.kind)]);
  }

  Json segment(const AllocatorState::Segment& segment) {
    Json blocks = Json::array();
    std::int64_t allocated = 0;
    std::int64_t requested = 0;
    for (const AllocatorState::Block& block : segment.blocks) {
      const std::int64_t address = segment.address + block.offset;
      const bool used = block.requested > 0;
      allocated += used ? block.size : 0;
      requested += block.requested;
      blocks.push_back({{"address", address},
                        {"size", block.size},
                        {"requested_size", block.requested},
                        {"state", used ? "active_allocated" : "inactive"},
                        {"frames", frames(used ? made_at_[address] : 0)}});
    }
    return {{"device", 0},
            {"address", segment.address},
            {"total_size", segment.size},
            {"allocated_size", allocated},
            {"active_size", allocated},
            {"requested_size", requested},
            {"stream", 0},
            {"segment_type", segment.small ? "small" : "large"},
            {"segment_pool_id", {0, 0}},
            {"frames", Json::array()},
            {"blocks", blocks}};
  }

  std::string name_;
  std::vector<std::string_view> lines_;
  std::unordered_map<std::int64_t, int> made_at_;
};

}  // namespace

std::string to_snapshot(const CheckedFile& file, const Trace& trace) { return Snapshot(file).write(trace); }

}  // namespace leakloop
