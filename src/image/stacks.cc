#include "image/stacks.h"

#include <algorithm>

#include "image/volumes.h"

namespace dsec::image {

// What every stack of the same contents shares. The first to lock it does the work.
struct Stacks::Fitted {
  std::vector<std::weak_ptr<const Contents>> sources;
  std::mutex mutex;
  std::vector<Volume> volumes;
  std::vector<FilePool::Pin> pins;

  bool is_orphan() const { return std::ranges::any_of(sources, &std::weak_ptr<const Contents>::expired); }
};

class Stacks::HeldStack : public Stack {
 public:
  HeldStack(Stacks& owner, std::vector<HeldImage> held)
      : owner_(owner.weak_from_this()), fitted_(owner.fitted_for(held)) {
    for (HeldImage& each : held) {
      images.push_back(std::move(each.image));
      contents.push_back(std::move(each.contents));
    }
  }
  HeldStack(const HeldStack&) = delete;
  HeldStack& operator=(const HeldStack&) = delete;

  ~HeldStack() {
    contents.clear();
    if (const auto owner = owner_.lock(); owner && fitted_->is_orphan()) owner->sweep();
  }

  void fill(FilePool& pool) {
    const std::lock_guard lock(fitted_->mutex);
    if (fitted_->volumes.empty()) fitted_->volumes = volumes_for(*this, pool, fitted_->pins);
    volumes = fitted_->volumes;
  }

 private:
  std::weak_ptr<Stacks> owner_;
  std::shared_ptr<Fitted> fitted_;
};

std::shared_ptr<const Stack> Stacks::stack(std::vector<HeldImage> images) {
  const auto stack = std::make_shared<HeldStack>(*this, std::move(images));
  stack->fill(*pool_);
  return stack;
}

std::shared_ptr<Stacks::Fitted> Stacks::fitted_for(const std::vector<HeldImage>& images) {
  std::string key;
  for (const HeldImage& held : images) key += held.contents->key + " ";
  std::optional<std::shared_ptr<Fitted>> evicted;  // Its files go after the unlock.
  const std::lock_guard lock(mutex_);
  if (const auto* const known = fitted_.find(key)) return *known;
  auto fitted = std::make_shared<Fitted>();
  for (const HeldImage& held : images) fitted->sources.emplace_back(held.contents);
  evicted = fitted_.insert(std::move(key), fitted);
  return fitted;
}

void Stacks::sweep() {
  std::vector<std::shared_ptr<Fitted>> orphans;  // Their files go after the unlock.
  const std::lock_guard lock(mutex_);
  orphans =
      fitted_.drop_if([](const std::string& /*key*/, const auto& fitted) { return fitted->is_orphan(); });
}

}  // namespace dsec::image
