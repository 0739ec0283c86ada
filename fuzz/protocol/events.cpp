#include "fuzz/protocol/events.h"

#include "properties/plumbing/json.h"

namespace leakloop::fuzz {
namespace {

void add_counts(std::vector<generate::FormCounts>& sums, const std::vector<generate::FormCounts>& counts) {
  sums.resize(std::max(sums.size(), counts.size()));
  for (std::size_t i = 0; i < counts.size(); ++i) {
    sums[i] = {sums[i].emitted + counts[i].emitted, sums[i].dropped + counts[i].dropped,
               sums[i].raised + counts[i].raised, sums[i].kept + counts[i].kept};
  }
}

Json encode_counts(const std::vector<generate::FormCounts>& counts) {
  Json json = Json::array();
  for (const auto& each : counts) json.push_back({each.emitted, each.dropped, each.raised, each.kept});
  return json;
}

std::vector<generate::FormCounts> decode_counts(const Json& json) {
  std::vector<generate::FormCounts> counts;
  for (const Json& each : json) counts.push_back({each.at(0), each.at(1), each.at(2), each.at(3)});
  return counts;
}

}  // namespace

void Progress::add(const Progress& other) {
  loops += other.loops;
  raised += other.raised;
  replayed += other.replayed;
  add_counts(forms, other.forms);
  add_counts(mutators, other.mutators);
}

std::string Message::encode() const {
  Json found_json = Json::array();
  for (const FoundLoop& each : found)
    found_json.push_back({each.signature, each.loop, each.after_seconds, each.after_loops});
  Json kept_json = Json::array();
  for (const KeptLoop& each : kept)
    kept_json.push_back({each.loop, each.expected, each.is_stored, each.adds_edges});
  return dump({progress.loops, progress.raised, progress.replayed, encode_counts(progress.forms),
               encode_counts(progress.mutators), std::move(found_json), std::move(kept_json), skipped, stored,
               is_last}) +
         "\n";
}

Message Message::decode(std::string_view line) {
  const Json json = Json::parse(line);
  Message message{
      .progress = {json.at(0), json.at(1), json.at(2), decode_counts(json.at(3)), decode_counts(json.at(4))},
      .skipped = json.at(7),
      .stored = json.at(8),
      .is_last = json.at(9)};
  for (const Json& each : json.at(5))
    message.found.push_back({each.at(0), each.at(1), each.at(2), each.at(3)});
  for (const Json& each : json.at(6))
    message.kept.push_back({each.at(0), each.at(1), each.at(2), each.at(3)});
  return message;
}

std::string encode_loop(const std::string& loop) { return dump(loop) + "\n"; }

std::string decode_loop(std::string_view line) { return Json::parse(line); }

}  // namespace leakloop::fuzz
