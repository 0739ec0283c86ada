#include "fuzz/search/replay_queue.h"

#include "properties/corpus/files.h"

namespace leakloop::fuzz {
namespace {

constexpr double kSecondsBetweenLooks = 5;
constexpr int kMaxFilesInATurn = 8;

}  // namespace

ReplayQueue::ReplayQueue(std::string folder, std::uint64_t seed) : folder_(std::move(folder)), random_(seed) {
  look_for_files();
  initial_size_ = std::ssize(waiting_);
}

void ReplayQueue::look_for_files() {
  const double start = stopwatch_.seconds();
  std::vector<std::filesystem::path> files;
  // If the folder has been removed, the driver says so when it next saves.
  if (std::filesystem::is_directory(folder_)) files = loop_files({folder_});
  std::erase_if(files, [&](const std::filesystem::path& path) {
    return !seen_.insert(path.string().substr(folder_.size() + 1)).second;
  });
  for (std::size_t left = files.size(); left > 1; --left)
    std::swap(files[left - 1], files[random_.below(left)]);
  for (std::filesystem::path& path : files)
    is_named_by_hash(path) ? waiting_.push_back(std::move(path)) : waiting_.push_front(std::move(path));
  // Listing a large corpus takes a while, so that is done less often.
  next_look_ = stopwatch_.seconds() + std::max(kSecondsBetweenLooks, 50 * (stopwatch_.seconds() - start));
}

std::optional<std::string> ReplayQueue::take(const Reader& read, const Complaint& complain) {
  if (waiting_.empty() && stopwatch_.seconds() >= next_look_) look_for_files();
  for (int files = 0; files < kMaxFilesInATurn && !waiting_.empty(); ++files) {
    std::optional<StoredLoop> stored = read_stored(waiting_.front(), complain);
    waiting_.pop_front();
    if (!stored) continue;
    try {
      std::string input = read(*stored);
      if (input.size() <= (stored->is_step() ? kMaxStepBytes : kMaxInputBytes)) return input;
    } catch (const loop::Refusal& refusal) {
      complain(describe(refusal, stored->path));
    }
  }
  return std::nullopt;
}

}  // namespace leakloop::fuzz
