#include "image/index.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/error.h"
#include "base/fd.h"
#include "base/units.h"

namespace dsec::image {
namespace {

using Row = Sqlite::Row;

// Of the whole store: the index, the layout of the directory, and how layers are written.
constexpr int64_t kVersion = 1;

constexpr const char* kSchema[] = {
    "CREATE TABLE names (name TEXT PRIMARY KEY, image TEXT NOT NULL, created_at INTEGER NOT NULL) WITHOUT "
    "ROWID",
    "CREATE INDEX names_by_image ON names (image)",
    "CREATE TABLE layers (image TEXT, position INTEGER, digest TEXT NOT NULL, metadata_bytes INTEGER NOT "
    "NULL,"
    " data_bytes INTEGER NOT NULL, inodes INTEGER NOT NULL, PRIMARY KEY (image, position)) WITHOUT ROWID",
    "CREATE TABLE files (image TEXT, file TEXT, PRIMARY KEY (image, file)) WITHOUT ROWID",
    "CREATE INDEX files_by_file ON files (file)",
};

std::vector<Image> select(Sqlite& database, const std::string& condition,
                          std::initializer_list<Sqlite::Value> values) {
  std::vector<Image> images;
  database.run(
      "SELECT name, image, created_at, digest, metadata_bytes, data_bytes, inodes"
      " FROM names JOIN layers USING (image) WHERE " +
          condition + " ORDER BY name, position",
      values, [&](const Row& row) {
        if (images.empty() || images.back().name != row.text(0)) {
          images.push_back({row.text(0), row.text(1), row.number(2)});
        }
        const auto count = [&](int column) { return static_cast<uint64_t>(row.number(column)); };
        images.back().layers.push_back({row.text(3), count(4), count(5), count(6)});
      });
  return images;
}

}  // namespace

Index::Index(const std::string& directory, bool must_exist)
    : path_(directory + "/index.db"), reserve_path_(directory + "/reserve"), slow_(path_), quick_(path_) {
  set_up(must_exist);
  keep_reserve();
}

std::vector<Image> Index::named(const std::string& name) {
  const std::lock_guard lock(quick_mutex_);
  return select(quick_, "name = ?", {name});
}

std::vector<Image> Index::with_digest(const std::string& digest) {
  const std::lock_guard lock(quick_mutex_);
  return select(quick_, "image = ?", {digest});
}

std::vector<Image> Index::all() {
  const std::lock_guard lock(slow_mutex_);
  return select(slow_, "TRUE", {});
}

std::vector<std::string> Index::files_of(const std::string& digest) {
  const std::lock_guard lock(quick_mutex_);
  std::vector<std::string> files;
  quick_.run("SELECT file FROM files WHERE image = ?", {digest},
             [&](const Row& row) { files.push_back(row.text(0)); });
  return files;
}

std::set<std::string> Index::all_files() {
  const std::lock_guard lock(slow_mutex_);
  std::set<std::string> files;
  slow_.run("SELECT file FROM files ORDER BY file", {},
            [&](const Row& row) { files.insert(files.end(), row.text(0)); });
  return files;
}

bool Index::needs(const std::string& file) {
  const std::lock_guard lock(quick_mutex_);
  bool found = false;
  quick_.run("SELECT 1 FROM files WHERE file = ? LIMIT 1", {file}, [&](const Row& /*row*/) { found = true; });
  return found;
}

void Index::put(const Image& image, const std::vector<std::string>& files) {
  const std::lock_guard lock(slow_mutex_);
  keep_reserve();
  slow_.transaction([&] {
    forget(image.name);
    slow_.run("INSERT INTO names VALUES (?, ?, ?)", {image.name, image.digest, image.created_at});
    int64_t position = 0;
    for (const LayerInfo& layer : image.layers) {
      slow_.run("INSERT OR IGNORE INTO layers VALUES (?, ?, ?, ?, ?, ?)",
                {image.digest, position++, layer.digest, static_cast<int64_t>(layer.metadata_bytes),
                 static_cast<int64_t>(layer.data_bytes), static_cast<int64_t>(layer.inodes)});
    }
    for (const std::string& file : files)
      slow_.run("INSERT OR IGNORE INTO files VALUES (?, ?)", {image.digest, file});
  });
}

void Index::erase(const std::string& name) {
  const std::lock_guard lock(slow_mutex_);
  const auto attempt = [&] { slow_.transaction([&] { forget(name); }); };
  try {
    attempt();
  } catch (const Error& error) {
    // Removing an image is how a full disk gets room again, and the journal needs a little for that.
    if (error.code() != Code::disk_full || ::unlink(reserve_path_.c_str()) < 0) throw;
    attempt();
  }
}

void Index::set_up(bool must_exist) {
  int64_t version = 0;
  slow_.run("PRAGMA user_version", {}, [&](const Row& row) { version = row.number(0); });
  if (version == 0 && must_exist) {
    throw Error(Code::unreadable_data, path_ + " is missing or empty, though there are layers beside it");
  }
  if (version != 0 && version != kVersion) {
    throw Error(Code::unreadable_data, path_ + " has format " + std::to_string(version) +
                                           ", and this dsec reads only format " + std::to_string(kVersion));
  }
  // What the index doesn't list is swept away, so it must be sound.
  slow_.run("PRAGMA quick_check(1)", {}, [&](const Row& row) {
    if (row.text(0) != "ok") throw Error(Code::unreadable_data, path_ + " is damaged: " + row.text(0));
  });
  slow_.run("PRAGMA journal_mode = WAL");
  slow_.run("PRAGMA synchronous = FULL");
  if (version != 0) return;
  slow_.transaction([&] {
    for (const char* const statement : kSchema) slow_.run(statement);
    slow_.run("PRAGMA user_version = " + std::to_string(kVersion));
  });
}

void Index::forget(const std::string& name) {
  std::string digest;
  slow_.run("DELETE FROM names WHERE name = ? RETURNING image", {name},
            [&](const Row& row) { digest = row.text(0); });
  for (const std::string table : {"layers", "files"}) {
    slow_.run(
        "DELETE FROM " + table + " WHERE image = ?1 AND NOT EXISTS (SELECT 1 FROM names WHERE image = ?1)",
        {digest});
  }
}

// If the disk is full already, the next import tries again.
void Index::keep_reserve() const {
  const Fd reserve(::open(reserve_path_.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
  if (reserve && ::lseek(reserve.get(), 0, SEEK_END) < static_cast<off_t>(kMiB))
    ::posix_fallocate(reserve.get(), 0, kMiB);
}

}  // namespace dsec::image
