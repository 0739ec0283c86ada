// Writes down the graph of the recorded blocks that survive, and the paths by which older objects reach them.
// steps/evidence reads it and draws the conclusions.

#include <malloc.h>

#include <deque>
#include <filesystem>
#include <map>
#include <set>

#include "properties/plumbing/json.h"
#include "steps/preload/objects.h"

namespace leakloop::preload {
namespace {

/// Of more survivors than this, only the latest are looked at.
constexpr std::ptrdiff_t kMaxSurvivors = 60'000;
/// A pointer into an older block is followed if the block begins at most this much earlier.
constexpr Address kMaxInteriorOffset = 128;
constexpr Address kPage = 512, kPages = 1U << 20U;
/// The names of the kinds of block. Those of CUDA's are also rows of the table of causes.
constexpr std::array kResources{
    "", "mapping", "cuda_device_memory", "cuda_pinned_memory", "cuda_events", "cuda_streams", "cuda_graphs"};

class Scan {
 public:
  Scan(const Objects& objects, bool with_largest) : objects_(objects) {
    for (const Record& record : records()) {
      if (record.is_alive) survivors_.push_back(record);
    }
    if (std::ssize(survivors_) > kMaxSurvivors)
      survivors_.erase(survivors_.begin(), survivors_.end() - kMaxSurvivors);
    const Address largest = with_largest ? largest_block() : 0;
    if (largest != 0 && std::ranges::count(survivors_, largest, &Record::address) == 0)
      survivors_.push_back({.address = largest, .size = malloc_usable_size(std::bit_cast<void*>(largest))});
    for (const Record& record : survivors_) {
      by_address_[record.address] = read_.size();
      read_.push_back(record.kind == Kind::Heap ? objects.read(record.address, record.size)
                                                : Object{record.address});
      pages_[record.address / kPage % kPages] = true;
      for (Address at = record.address + record.size; at > record.address;
           at -= std::min(kPage, at - record.address))
        pages_[at / kPage % kPages] = true;
    }
    holders_.assign(survivors_.size(), kNone);
    is_explained_.resize(survivors_.size());
  }

  /// Searches breadth first, so each survivor gets its shortest path. Python's references are exact, so all
  /// paths through those are tried before any that depends on a word that merely looks like a pointer.
  void find_holders(std::span<const Address> roots, std::string_view own_libraries) {
    // Following calls leaves blocks in the first recorded run, which are no reason to go on searching.
    const int first_run = records().empty() ? -1 : records()[0].run;
    const auto is_wanted = [&](const Record& record) { return record.run != first_run; };
    is_pointed_to_.resize(survivors_.size());
    for (std::size_t index = 0; index < survivors_.size(); ++index) {
      is_explained_[index] = !is_wanted(survivors_[index]);
      if (read_[index].python != nullptr || !objects_.classes_of(read_[index]).empty()) continue;
      objects_.find_pointers(read_[index], pointers_);
      for (const Pointer& pointer : pointers_) notes_of_.emplace(survivor_at(pointer.value), index);
    }

    reach_from_own_statics(own_libraries);
    if (std::ranges::count(is_explained_, false) > 0) find_pointed_to();
    const std::size_t first_root = visited_.size();
    for (const Address root : roots) reach({root, false}, kNone);
    for (std::size_t next = first_root; next < visited_.size() && unexplained_ > 0; ++next)
      expand(next, true);
    const std::size_t exactly_reached = visited_.size();
    std::size_t next = exactly_reached;
    const auto expand_new = [&] {
      for (; next < visited_.size() && unexplained_ > 0; ++next) expand(next, false);
    };
    // The buffers of the holders that are known by now often hold the rest, such as a dict's keys.
    for (const std::size_t holder : std::set(holders_.begin(), holders_.end())) {
      if (holder != kNone) expand(holder, false);
    }
    expand_new();
    for (std::size_t each = 0; each < exactly_reached && unexplained_ > 0; ++each) expand(each, false);
    for (const Segment& segment : objects_.segments()) {
      if (unexplained_ > 0 && may_hold(segment)) reach_from(segment, Wanted::Any);
    }
    expand_new();
  }

  Json to_json() {
    Json blocks = Json::array();
    for (std::size_t index = 0; index < survivors_.size(); ++index) {
      const Record& record = survivors_[index];
      Json& block = blocks.emplace_back(describe(read_[index]));
      block.update(
          {{"size", record.size}, {"run", record.run}, {"call", record.call}, {"site", record.site}});
      if (record.is_overrun) block["is_overrun"] = true;
      if (record.kind != Kind::Heap) block["resource"] = kResources[static_cast<std::size_t>(record.kind)];
      if (record.frames != 0) {
        for (void* frame : native_stack(record.frames))
          add_place(std::bit_cast<Address>(frame) - 1, block["frames"]);
      }
      objects_.find_pointers(read_[index], pointers_);
      for (const Pointer& pointer : pointers_) {
        const std::size_t target = survivor_at(pointer.value);
        if (target != kNone)
          block["edges"].push_back({target, pointer.value - survivors_[target].address, pointer.is_loose});
      }
      if (holders_[index] != kNone) block["holder"] = path_to(holders_[index]);
    }
    return {{"blocks", std::move(blocks)}, {"files", files_}};
  }

 private:
  static constexpr std::size_t kNone = SIZE_MAX;

  /// An older object, or with a size of zero a static variable.
  struct Visit {
    Object object;
    std::size_t from = kNone;
    bool is_buffer = false;  ///< whether it is storage of an object whose references are known exactly
    bool is_survivor = false;
  };
  enum class Wanted : std::uint8_t { Any, Python, OfRuns, Newer };

  /// One pass over all memory is many times faster than a search through it. Only a survivor to which some
  /// other word points can have a holder, so for lost blocks there is then nothing to search for.
  void find_pointed_to() {
    const Address lowest = by_address_.begin()->first;
    const Address extent =
        by_address_.rbegin()->first + survivors_[by_address_.rbegin()->second].size - lowest;
    const auto read = [&](Address start, Address end) {
      for (Address at = start; at + sizeof(Address) <= end; at += sizeof(Address)) {
        const Address value = without_flags(word_at(at));
        if (value - lowest > extent || !pages_[value / kPage % kPages]) continue;
        if (const std::size_t survivor = survivor_at(value); survivor != kNone)
          is_pointed_to_[survivor] = true;
      }
    };
    // A recorded block that is not searched for may be the only way to one that is, as a list's buffer is.
    const auto is_searched_for = [&](Address start) {
      const auto survivor = by_address_.find(start);
      return survivor != by_address_.end() && !is_explained_[survivor->second];
    };
    for_each_block([&](Address start, Tag tag) {
      if ((tag & kRecorded) == 0 || !is_searched_for(start))
        read(start, start + std::min(malloc_usable_size(std::bit_cast<void*>(start)), kMaxScanned));
    });
    for (const Segment& segment : objects_.segments()) {
      if (may_hold(segment)) read((segment.start + 7) / 8 * 8, segment.end);
    }
    for (std::size_t index = 0; index < survivors_.size(); ++index)
      unexplained_ += is_pointed_to_[index] && !is_explained_[index] ? 1 : 0;
  }

  /// A static variable of the target's own that leads to a survivor through nothing but the runs' blocks is
  /// its holder beyond doubt. That is the usual leak of an extension, and takes no search through the whole
  /// heap.
  void reach_from_own_statics(std::string_view libraries) {
    for (const Segment& segment : objects_.segments()) {
      std::error_code ignored;
      const std::string line = "\n" + std::filesystem::canonical(segment.file, ignored).string() + "\n";
      if (!ignored && segment.is_writable && libraries.find(line) != std::string_view::npos)
        reach_from(segment, Wanted::OfRuns);
    }
    std::vector<Pointer> pointers;
    for (std::size_t next = 0; next < visited_.size(); ++next) {
      if (visited_[next].is_survivor) continue;
      objects_.find_pointers(visited_[next].object, pointers);
      for (const Pointer& pointer : pointers) reach(pointer, next, Wanted::OfRuns);
    }
  }

  void expand(std::size_t from, bool only_exactly) {
    const Object object = visited_[from].object;
    if (visited_[from].is_survivor || (only_exactly && object.python == nullptr)) return;
    objects_.find_pointers(object, pointers_, !only_exactly);
    for (const Pointer& pointer : pointers_)
      reach(pointer, from, only_exactly ? Wanted::Python : Wanted::Any);
  }

  /// Marks a survivor that has a holder, all that it points to, and the bare memory that points to those. In
  /// a linked list, the way to an earlier survivor leads on from here, through blocks that were not recorded.
  void explain(std::size_t first) {
    const std::size_t visit = visited_.size();
    visited_.push_back({.object = read_[first], .from = holders_[first], .is_survivor = true});
    std::vector<Pointer> pointers;
    for (std::vector<std::size_t> waiting{first}; !waiting.empty();) {
      const std::size_t survivor = waiting.back();
      waiting.pop_back();
      if (survivor == kNone || is_explained_[survivor]) continue;
      is_explained_[survivor] = true;
      unexplained_ -= is_pointed_to_[survivor] ? 1 : 0;
      objects_.find_pointers(read_[survivor], pointers);
      for (const Pointer& pointer : pointers) {
        waiting.push_back(survivor_at(pointer.value));
        if (waiting.back() == kNone && !pointer.is_loose) reach(pointer, visit, Wanted::Newer);
      }
      for (auto [note, end] = notes_of_.equal_range(survivor); note != end; ++note)
        waiting.push_back(note->second);
    }
  }

  std::size_t survivor_at(Address pointer) const {
    if (!pages_[pointer / kPage % kPages]) return kNone;
    auto after = by_address_.upper_bound(pointer);
    if (after == by_address_.begin()) return kNone;
    const std::size_t index = (--after)->second;
    // A pointer to a Python object may have a flag in its lowest bit.
    const bool points_to_it = read_[index].python != nullptr
                                  ? (pointer & ~Address{1}) == std::bit_cast<Address>(read_[index].python)
                                  : pointer < survivors_[index].address + survivors_[index].size;
    return points_to_it ? index : kNone;
  }

  void reach(Pointer pointer, std::size_t from, Wanted wanted = Wanted::Any) {
    const bool is_loose = pointer.is_loose || (from != kNone && visited_[from].is_buffer);
    // Beside what it reports, a Python object owns only plain data. Its other words may be stale.
    const auto is_owned = [&](const Object& object) {
      if (!is_loose) return true;
      return object.python != nullptr ? (object.python->ob_type->tp_flags & kHasGc) == 0
                                      : objects_.classes_of(object).empty();
    };
    if (const std::size_t survivor = survivor_at(pointer.value); survivor != kNone) {
      if (holders_[survivor] != kNone || from == kNone || !is_owned(read_[survivor])) return;
      holders_[survivor] = from;
      return explain(survivor);
    }
    for (Address at = pointer.value; at + kMaxInteriorOffset > pointer.value; at -= kGranule) {
      Tag* tag = find_tag(at);
      if (tag == nullptr) return;
      const Address start = start_in_granule(at, *tag);
      if (*tag == kNoBlock || start > pointer.value) continue;
      if ((*tag & (kVisited | kRecorded)) != 0 ||
          (wanted >= Wanted::OfRuns && run_of(*tag) < (wanted == Wanted::Newer ? 1 : 0)))
        return;
      const Object object = objects_.read(start, malloc_usable_size(std::bit_cast<void*>(start)));
      const bool points_to_it = object.python != nullptr
                                    ? (pointer.value & ~Address{1}) == std::bit_cast<Address>(object.python)
                                    : pointer.value < start + object.size;
      if (!points_to_it || !is_owned(object) || objects_.is_dead(object) ||
          (wanted == Wanted::Python && object.python == nullptr))
        return;
      *tag |= kVisited;
      // A number or a text holds nothing, though an `id` looks like a pointer.
      const unsigned long flags = object.python != nullptr ? object.python->ob_type->tp_flags : 0;
      if ((flags & kIsIntOrText) != 0 && (flags & kHasGc) == 0) return;
      visited_.push_back({object, from, is_loose && object.python == nullptr});
      return;
    }
  }

  /// The interpreter, the C library and this one point to freed blocks and to objects that they do not own.
  bool may_hold(const Segment& segment) const {
    return segment.is_writable &&
           segment.file != objects_.segment_of(std::bit_cast<Address>(&records))->file &&
           !objects_.is_in_interpreter(segment.start) && segment.file.find("/libc.so") == std::string::npos &&
           segment.file.find("/ld-") == std::string::npos;
  }

  void reach_from(const Segment& segment, Wanted wanted) {
    for (Address at = (segment.start + 7) / 8 * 8; at + 8 <= segment.end; at += 8) {
      if (word_at(at) <= UINT16_MAX || find_tag(word_at(at)) == nullptr) continue;
      visited_.push_back({{at}});
      reach({word_at(at), false}, visited_.size() - 1, wanted);
    }
  }

  void add_place(Address address, Json& places) {
    const Segment* segment = objects_.segment_of(address);
    if (segment == nullptr) return;
    const auto file = std::ranges::find(files_, segment->file) - files_.begin();
    if (file == std::ssize(files_)) files_.push_back(segment->file);
    places.push_back({file, address - segment->base, segment->is_thread_local});
  }

  Json describe(const Object& object) const {
    Json json = Json::object();
    if (object.python != nullptr) {
      json = {{"object", std::bit_cast<Address>(object.python)},
              {"counts", {object.python->ob_refcnt, 0}},
              {"is_exact", objects_.is_exact(object)}};
    } else if (std::vector<std::string> classes = objects_.classes_of(object); !classes.empty()) {
      json = {{"classes", std::move(classes)},
              {"counts", {word_at(object.start + 8), word_at(object.start + 16)}}};
    }
    return json;
  }

  /// From the root to the last object that is older than the leak, and then to the first that is part of it.
  Json path_to(std::size_t last) {
    std::vector<Object> path;
    for (std::size_t at = last; at != kNone; at = visited_[at].from) path.push_back(visited_[at].object);
    const auto holder = std::ranges::find_if(
        path, [](const Object& object) { return object.size == 0 || run_of(*find_tag(object.start)) <= 0; });
    Json json = Json::array();
    for (auto object = path.end(); object != path.begin() && object >= holder;) {
      Json& step = json.emplace_back(describe(*--object));
      if (object->size == 0) add_place(object->start, step["static"]);
      if (object < holder) step["is_leaked"] = true;
    }
    return json;
  }

  const Objects& objects_;
  std::vector<Record> survivors_;
  std::vector<Object> read_;
  std::map<Address, std::size_t> by_address_;
  std::vector<std::size_t> holders_;  ///< for each survivor, the visit that has reached it first
  std::deque<Visit> visited_;
  std::vector<bool> is_pointed_to_;                   ///< from anywhere but an unexplained survivor
  std::vector<bool> is_explained_;                    ///< whether a holder reaches it, directly or not
  std::multimap<std::size_t, std::size_t> notes_of_;  ///< for a survivor, the bare blocks that point to it
  std::ptrdiff_t unexplained_ = 0;
  std::vector<bool> pages_ = std::vector<bool>(kPages);  ///< hashed, those on which a survivor may lie
  std::vector<Pointer> pointers_;
  std::vector<std::string> files_;
};

}  // namespace

/// Gives the graph as JSON, which lasts until the next call. Holders are looked for from the `roots`, if
/// there are any; that spoils the ledger for a second search. `with_largest` adds the request's largest
/// block. Each of the `own_libraries` stands between two line breaks.
extern "C" const char* leakloop_scan(const Address* types, std::size_t type_count,
                                     const PyTypeObject* plain_class, const Address* roots,
                                     std::size_t root_count, const char* own_libraries, int with_largest) {
  const Unseen unseen;
  static std::string text;
  const Objects objects({types, type_count}, plain_class);
  Scan scan(objects, with_largest != 0);
  if (root_count > 0) scan.find_holders({roots, root_count}, own_libraries);
  text = dump(scan.to_json());
  return text.c_str();
}

}  // namespace leakloop::preload
