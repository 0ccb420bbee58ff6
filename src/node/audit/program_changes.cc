#include "node/audit/program_changes.h"

#include <algorithm>
#include <map>

#include "base/error.h"
#include "base/text.h"
#include "image/snapshots.h"
#include "image/view.h"
#include "tree/path.h"
#include "tree/patterns.h"

namespace dsec::node {
namespace {

constexpr size_t kMostNamesAudited = 20'000;
constexpr size_t kMostProgramsListed = 256;
constexpr size_t kMostPathDirectories = 64;

// The loader's cache is left out, since every `apt install` writes it.
tree::Patterns system_programs(const Setting& setting) {
  std::vector<std::string> patterns{"/etc/ld.so.preload", "/etc/ld.so.conf*", "/etc/profile*",
                                    "/etc/bash.bashrc", "/etc/alternatives"};
  for (const std::string prefix : {"", "/usr", "/usr/local"}) {
    for (const char* rest : {"/bin", "/sbin", "/lib*/*.so*", "/lib/*-linux-*/*.so*"})
      patterns.push_back(prefix + rest);
  }
  if (const auto path = setting.env.find("PATH"); path != setting.env.end()) {
    for (const std::string_view directory : split(path->second, ':')) {
      const bool is_usable = directory.starts_with('/') && directory.size() > 1 && directory.size() < 256 &&
                             std::ranges::count(directory, '/') < 32;
      if (is_usable && patterns.size() < kMostPathDirectories)
        patterns.push_back(tree::pattern_for(directory.substr(1)));
    }
  }
  return tree::Patterns(patterns);
}

class ProgramWatch : public tree::Sink {
 public:
  ProgramWatch(image::Store& store, const image::Stack& stack, const Setting& setting)
      : store_(store), stack_(stack), programs_(system_programs(setting)) {}

  bool wants(const tree::Entry& entry) override {
    note(entry);
    return false;
  }
  size_t most_names_in(const std::string& directory) override {
    return programs_.may_cover_within(directory) ? kMostNamesAudited : 0;
  }
  void begin(const tree::Entry& entry) override { note(entry); }
  void write(std::string_view /*data*/) override {}
  void finish() override {}

  // Additions come last, as the least telling.
  std::vector<Finding> findings() const {
    std::vector<Finding> all;
    all.reserve(changes_.size());
    for (const auto& [path, change] : changes_) all.push_back({"program", "/" + path, change});
    std::ranges::stable_partition(all, [](const Finding& each) { return each.detail != "added"; });
    if (all.size() <= kMostProgramsListed) return all;
    all.resize(kMostProgramsListed);
    all.push_back({"unlisted", "program", "more have changed", changes_.size() - kMostProgramsListed});
    return all;
  }

 private:
  void note(const tree::Entry& entry) {
    if (++looked_at_ > kMostNamesAudited) throw Error(Code::limit_exceeded, "too many files");
    const bool is_directory = entry.kind == tree::Kind::directory;
    if ((is_directory && entry.role != tree::Role::opaque) || !programs_.may_cover_within(entry.path)) return;
    if (!images_) images_.emplace(store_.view(stack_.volumes));
    const bool is_gone = entry.role == tree::Role::whiteout;
    if (images_->at(entry.path).node() != nullptr) {
      changes_[entry.path] = is_gone ? "deleted" : "replaced";
    } else if (is_gone) {
      changes_.erase(entry.path);
    } else if (!is_directory && programs_.covers(entry.path)) {
      changes_[entry.path] = "added";
    }
  }

  image::Store& store_;
  const image::Stack& stack_;
  tree::Patterns programs_;
  std::optional<image::View> images_;  // Most sandboxes never need it.
  std::map<std::string, const char*> changes_;
  size_t looked_at_ = 0;
};

}  // namespace

std::vector<Finding> find_program_changes(image::Store& store, const backend::Instance& instance,
                                          const Setting& setting) {
  if (instance.computer() != nullptr && !instance.computer()->has_outline())
    return {
        {"unlisted", "program", "its disk was never packed, so the programs that it began with are unknown"}};
  const backend::Origin origin = instance.origin();
  ProgramWatch watch(store, *origin.stack, setting);
  try {
    if (origin.snapshot) store.view({origin.snapshot->volume}).send_layer(0, watch);
    instance.send_changes(watch);
  } catch (const Error& error) {
    if (error.code() != Code::limit_exceeded) throw;
    std::vector<Finding> findings = watch.findings();
    findings.push_back(
        {"unlisted", "program", "the system's directories hold too many changes, or one that can't be read"});
    return findings;
  }
  return watch.findings();
}

}  // namespace dsec::node
