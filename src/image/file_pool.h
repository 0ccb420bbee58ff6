#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>

#include "base/fd.h"

namespace dsec::image {

// A directory of files that are named by their SHA-256 and never change. A file stays while it is
// pinned or wanted, and goes with its last pin otherwise. Safe across threads; make it with make_shared.
class FilePool : public std::enable_shared_from_this<FilePool> {
 public:
  // Keeps a file in the pool. It may outlive the pool.
  using Pin = std::shared_ptr<const std::string>;

  // Whether a file must survive a crash, or can be derived again.
  enum class Durability { durable, derived };

  // A file that is being written, and is removed unless it gets published.
  class Draft {
   public:
    explicit Draft(const FilePool& pool);
    Draft(const Draft&) = delete;
    Draft& operator=(const Draft&) = delete;
    ~Draft();

    int fd() const { return file_.get(); }
    void write(std::string_view contents);

   private:
    friend FilePool;
    int directory_;
    std::string name_;
    Fd file_;
  };

  // `path` is absolute. `is_wanted` runs with the pool locked.
  FilePool(std::string path, std::function<bool(const std::string&)> is_wanted);

  // Removes every other file, drafts too. For the start, before any is written.
  void keep_only(const std::set<std::string>& wanted);

  Pin pin(const std::string& sha256);
  Pin publish(Draft& draft, const std::string& sha256, Durability durability);
  Pin put(const std::string& sha256, std::string_view contents, Durability durability);

  std::string path_of(const std::string& sha256) const { return path_ + "/" + sha256; }
  std::optional<uint64_t> size_of(const std::string& sha256) const;
  bool holds(const std::string& sha256, uint64_t size) const { return size_of(sha256) == size; }
  bool is_pinned(const std::string& sha256);
  std::set<std::string> pinned();

  void sync(const std::string& sha256) const;  // Makes it durable.

 private:
  void unpin(const std::string& sha256) noexcept;

  std::string path_;
  Fd directory_;
  std::function<bool(const std::string&)> is_wanted_;
  std::mutex mutex_;
  std::map<std::string, size_t> pins_;
};

}  // namespace dsec::image
