#include "fuzz/campaign/working_corpus.h"

#include "properties/corpus/entry.h"

namespace leakloop::fuzz {

WorkingCorpus::WorkingCorpus(const std::filesystem::path& folder)
    : folder_(folder.empty() ? temporary_.emplace().path() : folder) {
  make_folder(folder_);
}

void WorkingCorpus::add(const KeptLoop& kept) {
  if (!kept.is_stored)
    unsaved_.emplace(corpus_file_name(kept.loop), format_header({kept.expected}) + kept.loop);
}

void WorkingCorpus::save_in_background() {
  if (saving_.valid()) {
    if (saving_.wait_for(std::chrono::seconds(0)) != std::future_status::ready) return;
    saving_.get();
  }
  if (!unsaved_.empty())
    saving_ = std::async(std::launch::async, add_files, folder_, std::exchange(unsaved_, {}), !temporary_);
}

void WorkingCorpus::save() {
  if (saving_.valid()) saving_.get();
  if (!temporary_) add_files(folder_, std::exchange(unsaved_, {}), true);
}

}  // namespace leakloop::fuzz
