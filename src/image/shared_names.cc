#include "image/shared_names.h"

#include "base/error.h"
#include "base/text.h"

namespace dsec::image {
namespace {

using namespace std::chrono_literals;

constexpr auto kFreshFor = 1s;
constexpr auto kPatienceWithAnOldAnswer = 2s;
constexpr auto kKeptFor = 1h;

Described describe(const store::Entry& entry) {
  try {
    Described described = decode_described(entry.description);
    if (described.image.digest != entry.digest)
      throw Error(Code::unreadable_data, "its record has a wrong digest");
    described.image.name = entry.name;
    described.image.created_at = entry.created_at;
    return described;
  } catch (const Error& error) {
    throw error.within("image " + quote(entry.name) + " of the store");
  }
}

std::vector<Described> describe(const std::vector<store::Entry>& entries) {
  std::vector<Described> all;
  all.reserve(entries.size());
  for (const store::Entry& entry : entries) all.push_back(describe(entry));
  return all;
}

std::vector<store::Entry> entries_named(store::Catalog& catalog, const std::string& name) {
  const std::optional<store::Entry> entry = catalog.named(name);
  return entry ? std::vector{*entry} : std::vector<store::Entry>();
}

bool has_come(const std::shared_future<SharedNames::Meaning>& future) {
  return future.wait_for(0s) == std::future_status::ready;
}

}  // namespace

std::vector<Described> SharedNames::look_up(const Reference& reference) {
  return describe(
      reference.look_up([this](const std::string& name) { return entries_named(catalog_, name); },
                        [this](const std::string& digest) { return catalog_.with_digest(digest); }));
}

std::vector<Described> SharedNames::named(const std::string& name) {
  return describe(entries_named(catalog_, name));
}

std::vector<Described> SharedNames::list() { return describe(catalog_.all()); }

SharedNames::Meaning SharedNames::resolve(const Reference& reference,
                                          const std::function<bool(const Meaning&)>& will_do) {
  const Clock::time_point called_at = Clock::now();
  for (;;) {
    std::unique_lock lock(mutex_);
    prune();
    Answer& kept = answers_[reference.text()];
    settle(kept);
    const bool has_fallback = will_do(kept.last);
    if ((kept.last || has_fallback) && called_at < kept.asked_at + kFreshFor) return kept.last;
    if (!kept.coming.valid()) ask(reference, kept);
    const Answer answer = kept;
    lock.unlock();

    if (has_fallback && Clock::now() < is_away_until_.load()) return answer.last;
    if (has_fallback && answer.coming.wait_until(answer.coming_since + kPatienceWithAnOldAnswer) !=
                            std::future_status::ready) {
      is_away_until_ = Clock::now() + kPatienceWithAnOldAnswer;
      return answer.last;
    }
    try {
      // The image may have been published since another caller asked.
      if (answer.coming.get() || has_fallback || answer.coming_since >= called_at) return answer.coming.get();
    } catch (const Error& error) {
      if (!has_fallback || error.code() != Code::store_unavailable) throw;
      return answer.last;
    }
  }
}

void SharedNames::ask(const Reference& reference, Answer& answer) {
  answer.coming_since = Clock::now();
  answer.coming = std::async(std::launch::async, [this, reference]() -> Meaning {
    std::vector<Described> found = look_up(reference);
    is_away_until_ = Clock::time_point();
    return found.empty() ? nullptr : std::make_shared<const Described>(std::move(found[0]));
  });
}

void SharedNames::settle(Answer& answer) {
  if (!answer.coming.valid() || !has_come(answer.coming)) return;
  try {
    answer.last = std::exchange(answer.coming, {}).get();
    answer.asked_at = answer.coming_since;
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): its askers were told.
  }
}

std::pair<SharedNames::Meaning, bool> SharedNames::last(const Reference& reference) {
  const std::lock_guard lock(mutex_);
  const auto found = answers_.find(reference.text());
  if (found == answers_.end()) return {nullptr, false};
  settle(found->second);
  return {found->second.last, Clock::now() < found->second.asked_at + kFreshFor};
}

void SharedNames::remember(const Described& described) {
  const std::lock_guard lock(mutex_);
  answers_[described.image.name] = {.last = std::make_shared<const Described>(described),
                                    .asked_at = Clock::now() - kFreshFor};
}

void SharedNames::forget(const std::string& name) {
  const std::lock_guard lock(mutex_);
  std::erase_if(answers_, [&](const auto& item) {
    const auto& [text, answer] = item;
    const bool has_digest = text.find("sha256:") != std::string::npos;
    if (text != name && !has_digest) return false;
    if (answer.coming.valid()) dropped_.push_back(answer.coming);
    return true;
  });
  std::erase_if(dropped_, has_come);
}

void SharedNames::doubt_all() {
  const std::lock_guard lock(mutex_);
  for (auto& [text, answer] : answers_) {
    settle(answer);
    if (answer.coming.valid()) dropped_.push_back(std::exchange(answer.coming, {}));
    // Also for a caller that is already waiting for the lock.
    answer.asked_at = std::min(answer.asked_at, Clock::now() - 2 * kFreshFor);
  }
  std::erase_if(dropped_, has_come);
}

void SharedNames::prune() {
  if (answers_.size() < prune_at_) return;
  for (auto& [text, answer] : answers_) settle(answer);
  std::erase_if(answers_, [now = Clock::now()](const auto& item) {
    const Answer& answer = item.second;
    return !answer.coming.valid() && (!answer.last || now > answer.asked_at + kKeptFor);
  });
  prune_at_ = std::max(prune_at_, 2 * answers_.size());
}

}  // namespace dsec::image
