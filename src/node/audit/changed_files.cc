#include "node/audit/changed_files.h"

#include "image/snapshots.h"
#include "image/view.h"
#include "tree/path.h"
#include "tree/while_wanted.h"

namespace dsec::node {
namespace {

constexpr size_t kMostNamesCompared = 200'000;

class ChangeList : public tree::Sink {
 public:
  ChangeList(image::View images, size_t most, ChangedFiles& files)
      : images_(std::move(images)), most_(most), changes_(files.by_path) {}

  bool wants(const tree::Entry& entry) override {
    begin(entry);
    return false;
  }
  size_t most_names_in(const std::string& /*directory*/) override { return kMostNamesCompared; }
  void write(std::string_view /*data*/) override {}
  void finish() override {}

  void begin(const tree::Entry& entry) override {
    if (entry.path.empty()) return;
    const image::Overlaid original = images_.at(entry.path);
    const bool is_directory = entry.kind == tree::Kind::directory;
    const bool is_gone = entry.role == tree::Role::whiteout;
    if (is_gone || !is_directory || entry.role == tree::Role::opaque) forget_under(entry.path);
    if (is_gone && original.node() == nullptr) {
      changes_.erase(entry.path);
    } else if (is_gone) {
      note(entry.path, {"deleted"});
    } else if (!is_directory || !original.is_directory()) {
      note(entry.path, {original.node() != nullptr ? "changed" : "added", entry.kind, entry.size});
    } else {
      changes_.erase(entry.path);
      if (entry.role == tree::Role::opaque || tree::is_within(entry.path, emptied_)) empty(entry, original);
    }
  }

 private:
  // What is there again comes next, and takes the place of its deletion.
  void empty(const tree::Entry& directory, const image::Overlaid& original) {
    if (directory.role == tree::Role::opaque) emptied_ = directory.path;
    for (const std::string& name : original.names()) note(tree::join(directory.path, name), {"deleted"});
  }

  // A fork's own changes come after those that it began with.
  void forget_under(const std::string& path) {
    changes_.erase(changes_.lower_bound(path + '/'), changes_.lower_bound(path + static_cast<char>('/' + 1)));
  }

  void note(const std::string& path, const FileChange& change) {
    if (changes_.size() == most_ && !changes_.contains(path)) throw Error(Code::limit_exceeded, "too many");
    changes_.insert_or_assign(path, change);
  }

  image::View images_;
  size_t most_;
  std::map<std::string, FileChange>& changes_;
  std::string emptied_ =
      "/";  // The last directory that shows nothing of the images'. No path is within this.
};

}  // namespace

async::Task<ChangedFiles> list_changed_files(Services& services, Sandbox& sandbox, size_t most,
                                             async::Cancellation& cancellation) {
  co_await sandbox.wait_until_running(async::kForever);
  const auto portion = co_await services.comparisons_portions.take(sandbox.record().owner.project);
  const std::weak_ptr<const backend::Instance> watched = sandbox.instance();
  std::atomic<bool> has_caller = !cancellation.is_requested();
  const async::Cancellation::Hook hook(cancellation, [&] { has_caller = false; });
  ChangedFiles files;
  try {
    co_await services.comparisons.run([&] {
      const auto instance = watched.lock();
      if (!instance || !has_caller) return;
      if (instance->computer() != nullptr && !instance->computer()->has_outline())
        throw Error(Code::unsupported,
                    "its disk was never packed, so the files that it began with are unknown");
      const backend::Origin origin = instance->origin();
      const auto compare = [&](const image::Source& changes) {
        ChangeList list(services.images.view(origin.stack->volumes), most, files);
        tree::WhileWanted guarded(list, [&] { return has_caller.load(); });
        changes(guarded);
      };
      if (origin.snapshot)
        compare(
            [&](tree::Sink& sink) { services.images.view({origin.snapshot->volume}).send_layer(0, sink); });
      compare([&](tree::Sink& sink) { instance->send_changes(sink); });
    });
  } catch (const Error& error) {
    files.is_truncated = error.code() == Code::limit_exceeded;
    if (!files.is_truncated && !sandbox.record().end) throw;
  }
  if (sandbox.record().end) throw error_of_ended(sandbox.record());
  co_return files;
}

}  // namespace dsec::node
