#include "check/git.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <git2.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <map>
#include <memory>
#include <set>
#include <unordered_set>

#include "base/error.h"
#include "base/text.h"

namespace dsec::checking {
namespace {

constexpr size_t kMostNamed = 5;

struct IdHash {
  size_t operator()(const git_oid& id) const {
    size_t hash = 0;
    std::memcpy(&hash, id.id, sizeof hash);
    return hash;
  }
  bool operator()(const git_oid& one, const git_oid& other) const { return git_oid_equal(&one, &other) != 0; }
};
using Ids = std::unordered_set<git_oid, IdHash, IdHash>;

void must(int status) {
  const git_error* const error = git_error_last();
  if (status < 0) throw Error(Code::unreadable_data, error == nullptr ? "libgit2 failed" : error->message);
}

// Null if there is no such thing: a shallow or partial clone lacks objects that others name.
template <typename Thing, typename... Parameters, typename... Arguments>
auto get(void (*free)(Thing*), int (*find)(Thing**, Parameters...), Arguments... arguments) {
  Thing* thing = nullptr;
  if (const int status = find(&thing, arguments...); status != GIT_ENOTFOUND) must(status);
  return std::unique_ptr<Thing, void (*)(Thing*)>(thing, free);
}

std::string short_id(const git_oid& id) { return std::string(git_oid_tostr_s(&id), 10); }

class Repository {
 public:
  Repository(git_repository* repository, const std::string& path, Findings& findings)
      : repository_(repository), path_(path), findings_(findings) {}

  void check() {
    check_remotes();
    git_oid head{};
    const bool has_head = git_reference_name_to_id(&head, repository_, "HEAD") == 0;
    if (has_head) mark(head, known_);
    const Ids history = known_;
    if (const auto index = get(git_index_free, git_repository_index, repository_)) {
      for (size_t at = 0; at < git_index_entrycount(index.get()); ++at)
        known_.insert(git_index_get_byindex(index.get(), at)->id);
    }
    const std::vector<git_oid> others = list_unknown();
    const git_time_t now = has_head ? time_of_task(head) : 0;

    Ids later;
    size_t earlier = 0;
    for (const git_oid& id : others) {
      if (type_of(id) != GIT_OBJECT_COMMIT) continue;
      const auto commit = commit_at(id);
      if (git_commit_time(commit.get()) >= now || (has_head && is_child_of(*commit, head))) {
        later.insert(id);
      } else {
        ++earlier;
      }
      mark(id, known_);
    }
    if (!later.empty()) report_later(later, history);
    if (earlier > 0) {
      add("git_other", Severity::warning,
          fmt::format("{} commits are not in HEAD's history, though they are dated before it", earlier));
    }
    report_strays(others);
  }

 private:
  void add(std::string_view kind, Severity severity, std::string message) {
    findings_.push_back({kind, severity, path_, std::move(message)});
  }

  std::unique_ptr<git_commit, void (*)(git_commit*)> commit_at(const git_oid& id) const {
    return get(git_commit_free, git_commit_lookup, repository_, &id);
  }

  static bool is_child_of(const git_commit& commit, const git_oid& parent) {
    for (unsigned at = 0; at < git_commit_parentcount(&commit); ++at) {
      if (git_oid_equal(git_commit_parent_id(&commit, at), &parent) != 0) return true;
    }
    return false;
  }

  git_object_t type_of(const git_oid& id) const {
    size_t size = 0;
    git_object_t type = GIT_OBJECT_INVALID;
    must(git_odb_read_header(&size, &type, objects_.get(), &id));
    return type;
  }

  void mark_tree(const git_oid& top, Ids& marked) const {
    for (std::vector<git_oid> left{top}; !left.empty();) {
      const auto tree = get(git_tree_free, git_tree_lookup, repository_, &left.back());
      left.pop_back();
      for (size_t at = 0; tree && at < git_tree_entrycount(tree.get()); ++at) {
        const git_tree_entry* const entry = git_tree_entry_byindex(tree.get(), at);
        if (marked.insert(*git_tree_entry_id(entry)).second && git_tree_entry_type(entry) == GIT_OBJECT_TREE)
          left.push_back(*git_tree_entry_id(entry));
      }
    }
  }

  // Not libgit2's walk, which before 1.7 fails at the end of a shallow clone.
  void mark(const git_oid& tip, Ids& marked, bool with_trees = true) const {
    for (std::vector<git_oid> left{tip}; !left.empty();) {
      const git_oid id = left.back();
      left.pop_back();
      if (!marked.insert(id).second) continue;
      const auto commit = commit_at(id);
      if (!commit) continue;
      if (with_trees && marked.insert(*git_commit_tree_id(commit.get())).second)
        mark_tree(*git_commit_tree_id(commit.get()), marked);
      for (unsigned at = 0; at < git_commit_parentcount(commit.get()); ++at)
        left.push_back(*git_commit_parent_id(commit.get(), at));
    }
  }

  std::vector<git_oid> list_unknown() {
    const auto note = [](const git_oid* id, void* self) {
      auto& repository = *static_cast<Repository*>(self);
      if (!repository.known_.contains(*id)) repository.unknown_.insert(*id);
      return 0;
    };
    must(git_odb_foreach(objects_.get(), note, this));
    return {unknown_.begin(), unknown_.end()};
  }

  void for_each_logged(const char* reference, const auto& visit) const {
    const auto log = get(git_reflog_free, git_reflog_read, repository_, reference);
    for (size_t at = 0; log && at < git_reflog_entrycount(log.get()); ++at)
      visit(*git_reflog_entry_byindex(log.get(), at));
  }

  // Set-up scripts often commit on top of the task's commit, and that one's date is when they ran.
  git_time_t time_of_task(const git_oid& head) const {
    Ids made_here;
    for_each_logged("HEAD", [&](const git_reflog_entry& entry) {
      const char* const message = git_reflog_entry_message(&entry);
      if (message != nullptr && std::string_view(message).starts_with("commit"))
        made_here.insert(*git_reflog_entry_id_new(&entry));
    });
    const auto top = commit_at(head);
    if (!top) throw Error(Code::unreadable_data, "its HEAD is missing");
    for (auto commit = commit_at(head); commit; commit = commit_at(*git_commit_parent_id(commit.get(), 0))) {
      if (made_here.erase(*git_commit_id(commit.get())) == 0) return git_commit_time(commit.get());
      if (git_commit_parentcount(commit.get()) == 0) break;
    }
    return git_commit_time(top.get());
  }

  std::vector<std::string> references() const {
    git_strarray list{};
    must(git_reference_list(&list, repository_));
    std::vector<std::string> names(list.strings, list.strings + list.count);
    git_strarray_dispose(&list);
    std::ranges::sort(names);
    return names;
  }

  void report_later(const Ids& later, Ids reached) {
    std::vector<std::string> holders;
    std::vector<std::string> names = references();
    for (const std::string& name : names) {
      git_object* found = nullptr;
      if (git_revparse_single(&found, repository_, (name + "^{commit}").c_str()) < 0) continue;
      const git_oid tip = *git_object_id(found);
      git_object_free(found);
      if (later.contains(tip)) holders.push_back(name);
      mark(tip, reached, false);
    }
    if (holders.size() > kMostNamed) {
      const size_t more = holders.size() - kMostNamed;
      holders.resize(kMostNamed);
      holders.push_back(fmt::format("{} more references", more));
    }
    const auto count_unreached = [&] {
      return std::ranges::count_if(later, [&](const git_oid& id) { return !reached.contains(id); });
    };
    const auto without_reference = count_unreached();
    names.emplace_back("HEAD");
    for (const std::string& name : names) {
      if (git_reference_has_log(repository_, name.c_str()) <= 0) continue;
      for_each_logged(name.c_str(), [&](const git_reflog_entry& entry) {
        for (const git_oid* id : {git_reflog_entry_id_old(&entry), git_reflog_entry_id_new(&entry)}) {
          if (git_oid_is_zero(id) == 0) mark(*id, reached, false);
        }
      });
    }
    if (count_unreached() < without_reference) holders.emplace_back("the reflog");
    if (count_unreached() > 0) holders.push_back(fmt::format("nothing ({} unreachable)", count_unreached()));
    add("git_future", Severity::error,
        fmt::format("{} commit{} later than HEAD, such as {}, behind {}", later.size(),
                    later.size() == 1 ? " is" : "s are", short_id(*later.begin()), fmt::join(holders, ", ")));
  }

  void report_strays(const std::vector<git_oid>& others) {
    std::vector<git_oid> strays;
    std::ranges::copy_if(others, std::back_inserter(strays), [&](const git_oid& id) {
      return !known_.contains(id) && type_of(id) == GIT_OBJECT_BLOB;
    });
    if (strays.empty()) return;
    add("git_stray", Severity::error,
        fmt::format("{} file{} in no commit and not in the index, such as {}; `git add` leaves those",
                    strays.size(), strays.size() == 1 ? " is" : "s are", short_id(strays[0])));
  }

  void check_remotes() {
    const auto config = get(git_config_free, git_repository_config, repository_);
    const auto entries =
        get(git_config_iterator_free, git_config_iterator_new, static_cast<const git_config*>(config.get()));
    for (git_config_entry* entry = nullptr; git_config_next(&entry, entries.get()) == 0;) {
      const std::string_view name = entry->name;
      const std::string_view value = entry->value == nullptr ? "" : entry->value;
      const std::vector<std::string_view> parts = split(value, '/');
      const bool has_login =
          value.starts_with("http") && parts.size() > 2 && parts[2].find('@') != std::string_view::npos;
      if (has_login || (name.ends_with(".extraheader") && !value.empty()))
        add("credentials", Severity::error, "its config has a login in " + quote(name));
    }
  }

  git_repository* repository_;
  const std::string& path_;
  Findings& findings_;
  std::unique_ptr<git_odb, void (*)(git_odb*)> objects_ = get(git_odb_free, git_repository_odb, repository_);
  Ids known_;
  Ids unknown_;
};

}  // namespace

void start_git() {
  must(git_libgit2_init());
  must(git_libgit2_opts(GIT_OPT_SET_OWNER_VALIDATION, 0));
  must(git_libgit2_opts(GIT_OPT_ENABLE_STRICT_HASH_VERIFICATION, 0));
  // These change nothing of what is read here.
  std::array<const char*, 3> extensions{"partialclone", "preciousobjects", "worktreeconfig"};
  must(git_libgit2_opts(GIT_OPT_SET_EXTENSIONS, extensions.data(), extensions.size()));
}

void check_git(const std::string& checkout, Findings& findings) {
  const std::string path = (checkout == "/" ? "" : checkout) + "/.git";
  try {
    const auto repository = get(git_repository_free, git_repository_open_ext, checkout.c_str(),
                                unsigned{GIT_REPOSITORY_OPEN_NO_SEARCH}, static_cast<const char*>(nullptr));
    if (repository) Repository(repository.get(), path, findings).check();
  } catch (const Error& error) {
    findings.push_back(
        {"git_unreadable", Severity::error, path, std::string("it could not be checked: ") + error.what()});
  }
}

}  // namespace dsec::checking
