#include "image/store.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <ctime>
#include <filesystem>
#include <mutex>

#include "base/error.h"
#include "base/on_failure.h"
#include "base/text.h"
#include "image/build.h"
#include "image/index.h"
#include "image/lru_cache.h"
#include "image/reference.h"
#include "image/volumes.h"

namespace dsec::image {
namespace {

using Pins = std::vector<FilePool::Pin>;
using Durability = FilePool::Durability;

constexpr size_t kMostImagesInStack = 256;
constexpr size_t kCachedNames = 4096;
constexpr size_t kCachedStacks = 4096;

// What every stack of the same digests shares. The first to lock it does the work.
struct Fitted {
  std::mutex mutex;
  std::vector<Volume> volumes;
  Pins pins;
};

struct HeldStack : Stack {
  std::shared_ptr<Fitted> fitted;
};

std::string make_directory(const std::string& directory) {
  std::error_code error;
  std::filesystem::create_directories(directory + "/files", error);
  std::string path = error ? "" : std::filesystem::canonical(directory, error).string();
  if (error) throw system_error("make directory " + directory, error.value());
  return path;
}

// A second user would sweep away what the first is importing.
Fd lock_directory(const std::string& path) {
  Fd directory = open_at(AT_FDCWD, path, O_RDONLY | O_DIRECTORY);
  if (::flock(directory.get(), LOCK_EX | LOCK_NB) == 0) return directory;
  if (errno == EWOULDBLOCK) throw Error(Code::unavailable, "another dsec is using the images in " + path);
  throw system_error("lock " + path);
}

}  // namespace

class Store::Impl {
 public:
  explicit Impl(const std::string& directory)
      : path_(make_directory(directory)),
        lock_(lock_directory(path_)),
        index_(std::make_shared<Index>(path_, !std::filesystem::is_empty(path_ + "/files"))),
        pool_(std::make_shared<FilePool>(
            path_ + "/files", [index = index_](const std::string& file) { return index->needs(file); })) {
    pool_->keep_only(index_->all_files());
    check(::fsync(lock_.get()), "sync " + path_);
    check(::fsync(open_at(lock_.get(), "..", O_RDONLY).get()), "sync the parent of " + path_);
  }

  Image import(const std::string& name, const std::string& at, const Source& source) {
    const Reference reference = parse_reference(name);
    if (!reference.digest.empty()) {
      throw Error(Code::invalid_argument, quote(name) + " has a digest; name a new image NAME[:TAG]");
    }
    PinnedImage built = build_image(*pool_, at, source, Durability::durable);
    built.image.name = reference.name();
    built.image.created_at = std::time(nullptr);
    std::vector<std::string> files;
    files.reserve(built.pins.size());
    for (const FilePool::Pin& pin : built.pins) files.push_back(*pin);
    change_name(built.image.name, [&] { index_->put(built.image, files); });
    return built.image;
  }

  Image import_internal(const Source& source) {
    const PinnedImage built = build_image(*pool_, "/", source, Durability::derived);
    const std::lock_guard lock(mutex_);
    internal_.try_emplace(built.image.digest, built);
    return built.image;
  }

  Image find(const std::string& reference) {
    const std::lock_guard lock(mutex_);
    return resolve(reference);
  }

  std::vector<Image> list() { return index_->all(); }

  Image remove(const std::string& text) {
    const std::vector<Image> images = look_up(parse_reference(text));
    if (images.empty()) throw not_found(text);
    if (images.size() > 1) {
      throw Error(Code::invalid_argument, quote(text) + " has several names, such as " + images[0].name +
                                              " and " + images[1].name + "; remove each by name");
    }
    const std::string& name = images[0].name;
    std::vector<Image> removed;
    change_name(name, [&] {
      removed = look_up(parse_reference(text));  // Again, now that no one else can change it.
      if (removed.empty() || removed[0].name != name) throw not_found(text);
      index_->erase(name);
    });
    return removed[0];
  }

  std::shared_ptr<const Stack> stack(const std::vector<std::string>& references) {
    if (references.empty()) throw Error(Code::invalid_argument, "a stack needs an image");
    if (references.size() > kMostImagesInStack)
      throw Error(Code::limit_exceeded, "a stack has at most 256 images");
    auto stack = std::make_shared<HeldStack>();
    resolve_and_pin(references, *stack);
    Fitted& fitted = *stack->fitted;
    const std::lock_guard lock(fitted.mutex);
    if (fitted.volumes.empty()) fitted.volumes = volumes_for(stack->images, *pool_, fitted.pins);
    stack->volumes = fitted.volumes;
    return stack;
  }

 private:
  static Error not_found(const std::string& reference) {
    return {Code::image_not_found, "there is no image " + quote(reference)};
  }

  std::vector<Image> look_up(const Reference& reference) {
    if (reference.digest.empty()) return index_->named(reference.name());
    std::vector<Image> images = index_->with_digest(reference.digest);
    std::erase_if(images, [&](const Image& image) { return !reference.allows(image.name); });
    return images;
  }

  // With mutex_ held.
  Image resolve(const std::string& text) {
    if (const Image* const known = names_.find(text)) return *known;
    const std::vector<Image> images = look_up(parse_reference(text));
    const auto internal = internal_.find(text);
    if (images.empty() && internal == internal_.end()) throw not_found(text);
    const Image& image = images.empty() ? internal->second.image : images[0];
    names_.insert(text, image);
    return image;
  }

  void resolve_and_pin(const std::vector<std::string>& references, HeldStack& stack) {
    std::optional<std::shared_ptr<Fitted>> evicted;  // Its files go after the unlock.
    const std::lock_guard lock(mutex_);
    std::string digests;
    for (const std::string& reference : references)
      digests += stack.images.emplace_back(resolve(reference)).digest;
    if (const auto* const known = stacks_.find(digests)) {
      stack.fitted = *known;
      return;
    }
    stack.fitted = std::make_shared<Fitted>();
    for (const Image& image : stack.images) pin_files(image.digest, stack.fitted->pins);
    evicted = stacks_.insert(std::move(digests), stack.fitted);
  }

  void pin_files(const std::string& digest, Pins& pins) {
    if (const auto internal = internal_.find(digest); internal != internal_.end()) {
      pins.insert(pins.end(), internal->second.pins.begin(), internal->second.pins.end());
    } else if (leaving_ && leaving_->image.digest == digest) {
      pins.insert(pins.end(), leaving_->pins.begin(), leaving_->pins.end());
    } else {
      for (const std::string& file : index_->files_of(digest)) pins.push_back(pool_->pin(file));
    }
  }

  // Stacks go on being made while `change` waits for the disk. Until the caches have forgotten the
  // name's old image they may still ask for it, so its files stay pinned in leaving_.
  void change_name(const std::string& name, const std::function<void()>& change) {
    std::optional<PinnedImage> old;
    std::vector<std::shared_ptr<Fitted>> evicted;  // These and the old files go after the unlocks.
    const std::lock_guard one_change(change_mutex_);
    for (const Image& image : index_->named(name)) {
      const std::lock_guard lock(mutex_);
      old = PinnedImage{image};
      pin_files(image.digest, old->pins);
      leaving_ = old;
    }
    const auto forget = [&] {
      const std::lock_guard lock(mutex_);
      leaving_.reset();
      if (!old) return;
      const std::string& digest = old->image.digest;
      names_.drop_if([&](const std::string& /*text*/, const Image& image) { return image.digest == digest; });
      evicted = stacks_.drop_if([&](const std::string& digests, const auto& /*fitted*/) {
        return digests.find(digest) != std::string::npos;
      });
    };
    const OnFailure also(forget);
    change();
    forget();
  }

  std::string path_;
  Fd lock_;
  std::shared_ptr<Index> index_;
  std::shared_ptr<FilePool> pool_;

  std::mutex change_mutex_;  // Taken before mutex_.
  std::mutex mutex_;         // For what follows. Never held while waiting for a write.
  std::map<std::string, PinnedImage> internal_;
  std::optional<PinnedImage> leaving_;
  LruCache<Image> names_{kCachedNames};
  LruCache<std::shared_ptr<Fitted>> stacks_{kCachedStacks};  // By their images' digests.
};

Store::Store(const std::string& directory, const Sharing& /*sharing*/)
    : impl_(std::make_unique<Impl>(directory)) {}
Store::~Store() = default;

Image Store::import(const std::string& name, const std::string& at, const Source& source) {
  return impl_->import(name, at, source);
}
Image Store::import_internal(const Source& source) { return impl_->import_internal(source); }
Image Store::find(const std::string& reference) const { return impl_->find(reference); }
std::vector<Image> Store::list() const { return impl_->list(); }
Image Store::remove(const std::string& reference) { return impl_->remove(reference); }
std::shared_ptr<const Stack> Store::stack(const std::vector<std::string>& references) {
  return impl_->stack(references);
}

}  // namespace dsec::image
