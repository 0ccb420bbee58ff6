#include "check/git.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <git2.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <memory>
#include <optional>
#include <unordered_map>
#include <unordered_set>

#include "base/error.h"
#include "base/text.h"
#include "check/survey.h"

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

auto open_repository(const std::string& path) {
  return get(git_repository_free, git_repository_open_ext, path.c_str(),
             unsigned{GIT_REPOSITORY_OPEN_NO_SEARCH}, static_cast<const char*>(nullptr));
}

// Null where there is none, or it can't be read.
std::optional<git_oid> find_commit(git_repository* repository, const char* revision) {
  git_object* found = nullptr;
  if (repository == nullptr || git_revparse_single(&found, repository, revision) < 0) return std::nullopt;
  const git_oid id = *git_object_id(found);
  git_object_free(found);
  return id;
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
    check_index(head, has_head);
    const std::vector<git_oid> others = list_unknown();
    std::vector<git_oid> outside;
    std::ranges::copy_if(others, std::back_inserter(outside),
                         [&](const git_oid& id) { return type_of(id) == GIT_OBJECT_COMMIT; });
    const Ids later = has_head ? find_later(head, outside) : Ids(outside.begin(), outside.end());
    const size_t earlier = outside.size() - later.size();
    for (const git_oid& id : outside) mark(id, known_);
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
    if (git_reference_has_log(repository_, reference) <= 0) return;  // Reading one would make it.
    const auto log = get(git_reflog_free, git_reflog_read, repository_, reference);
    for (size_t at = 0; log && at < git_reflog_entrycount(log.get()); ++at)
      visit(*git_reflog_entry_byindex(log.get(), at));
  }

  Ids made_here() const {
    Ids made;
    for_each_logged("HEAD", [&](const git_reflog_entry& entry) {
      const char* const text = git_reflog_entry_message(&entry);
      const std::string_view message = text == nullptr ? "" : text;
      const auto begins_it = [&](std::string_view verb) { return message.starts_with(verb); };
      if (std::ranges::any_of(split("commit,am:,cherry-pick,revert,merge,rebase (pick", ','), begins_it) &&
          !message.ends_with("orward"))
        made.insert(*git_reflog_entry_id_new(&entry));
    });
    return made;
  }

  // Set-up scripts often commit on top of the task's commit, or start the history anew, and such a commit's
  // date says only when they ran. In a history that is all new, whatever came from elsewhere is later.
  git_time_t time_of_task(const git_oid& head) const {
    Ids made = made_here();
    for (auto commit = commit_at(head); commit && git_commit_parentcount(commit.get()) > 0;
         commit = commit_at(*git_commit_parent_id(commit.get(), 0))) {
      if (made.erase(*git_commit_id(commit.get())) == 0) return git_commit_time(commit.get());
    }
    return 0;
  }

  // By its date, or because it descends from HEAD. Or from its parent, in case the reflog has been emptied.
  Ids find_later(const git_oid& head, const std::vector<git_oid>& outside) const {
    const auto top = commit_at(head);
    if (!top) throw Error(Code::unreadable_data, "its HEAD is missing");
    const git_time_t now = time_of_task(head);
    Ids later;
    std::unordered_multimap<git_oid, git_oid, IdHash, IdHash> children;
    for (const git_oid& id : outside) {
      const auto commit = commit_at(id);
      if (git_commit_time(commit.get()) >= now) later.insert(id);
      for (unsigned at = 0; at < git_commit_parentcount(commit.get()); ++at)
        children.emplace(*git_commit_parent_id(commit.get(), at), id);
    }
    std::vector<git_oid> left{head};
    if (git_commit_parentcount(top.get()) == 1) left.push_back(*git_commit_parent_id(top.get(), 0));
    while (!left.empty()) {
      const git_oid parent = left.back();
      left.pop_back();
      while (const auto child = children.extract(parent)) left.push_back(*later.insert(child.mapped()).first);
    }
    return later;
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
      const std::optional<git_oid> tip = find_commit(repository_, (name + "^{commit}").c_str());
      if (!tip) continue;
      if (later.contains(*tip)) holders.push_back(name);
      mark(*tip, reached, false);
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
      for_each_logged(name.c_str(), [&](const git_reflog_entry& entry) {
        for (const git_oid* id : {git_reflog_entry_id_old(&entry), git_reflog_entry_id_new(&entry)}) {
          if (git_oid_is_zero(id) == 0) mark(*id, reached, false);
        }
      });
    }
    if (count_unreached() < without_reference) holders.emplace_back("the reflog");
    if (count_unreached() > 0)
      holders.push_back(fmt::format("nothing ({} unreachable, unless a worktree or an alternate has them)",
                                    count_unreached()));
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

  void check_index(const git_oid& head, bool has_head) {
    if (git_repository_is_bare(repository_) != 0) return;
    const auto index = get(git_index_free, git_repository_index, repository_);
    for (size_t at = 0; at < git_index_entrycount(index.get()); ++at)
      known_.insert(git_index_get_byindex(index.get(), at)->id);
    const auto commit = has_head ? commit_at(head) : decltype(commit_at(head))(nullptr, git_commit_free);
    if (!commit) return;
    const auto tree = get(git_tree_free, git_commit_tree, static_cast<const git_commit*>(commit.get()));
    const auto diff = get(git_diff_free, git_diff_tree_to_index, repository_, tree.get(), index.get(),
                          static_cast<const git_diff_options*>(nullptr));
    for (size_t at = 0; diff && at < git_diff_num_deltas(diff.get()); ++at) {
      const git_diff_delta* const delta = git_diff_get_delta(diff.get(), at);
      if (delta->status != GIT_DELTA_DELETED)
        return add("git_staged", Severity::warning,
                   "`git diff --cached` shows changes, such as to " + quote(delta->new_file.path));
    }
  }

  void check_remotes() {
    const auto config = get(git_config_free, git_repository_config, repository_);
    const auto entries =
        get(git_config_iterator_free, git_config_iterator_new, static_cast<const git_config*>(config.get()));
    for (git_config_entry* entry = nullptr; git_config_next(&entry, entries.get()) == 0;) {
      const std::string_view name = entry->name;
      const std::string_view value = entry->value == nullptr ? "" : entry->value;
      if (has_login(value) || (name.ends_with(".extraheader") && !value.empty()))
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
  const std::string inner = (checkout == "/" ? "" : checkout) + "/.git";
  const std::string& path = ::access(inner.c_str(), F_OK) == 0 ? inner : checkout;
  try {
    const auto repository = open_repository(checkout);
    if (repository) Repository(repository.get(), path, findings).check();
  } catch (const Error& error) {
    findings.push_back(
        {"git_unreadable", Severity::error, path, std::string("it could not be checked: ") + error.what()});
  }
}

void find_later_clones(const std::string& checkout, const std::vector<std::string>& repositories,
                       Findings& findings) {
  for (const std::string& path : repositories) {
    try {
      const auto own = open_repository(checkout);
      const auto other = open_repository(path);
      const auto head = find_commit(own.get(), "HEAD");
      const auto tip = find_commit(other.get(), "HEAD");
      if (!head || !tip || git_oid_equal(&*head, &*tip) != 0) continue;
      // HEAD itself may be a set-up script's.
      const git_oid shared = find_commit(own.get(), "HEAD~1").value_or(*head);
      if (git_graph_descendant_of(other.get(), &*tip, &shared) == 1)
        findings.push_back(
            {"second_copy", Severity::error, path, "it is a clone of " + checkout + " at a later commit"});
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): check_git() tells of a project that is damaged.
    }
  }
}

}  // namespace dsec::checking
