#include "image/index.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/error.h"
#include "base/fd.h"
#include "base/units.h"

namespace dsec::image {
namespace {

// Of the whole store: the index, the layout of the directory, and how layers are written.
constexpr int64_t kVersion = 1;

constexpr const char* kSchema = R"(
  CREATE TABLE names (name TEXT PRIMARY KEY, image TEXT NOT NULL, created_at INTEGER NOT NULL) WITHOUT ROWID;
  CREATE INDEX names_by_image ON names (image);
  CREATE TABLE layers (
    image TEXT,
    position INTEGER,
    digest TEXT NOT NULL,
    metadata_bytes INTEGER NOT NULL,
    data_bytes INTEGER NOT NULL,
    inodes INTEGER NOT NULL,
    PRIMARY KEY (image, position)
  ) WITHOUT ROWID;
  CREATE TABLE files (image TEXT, file TEXT, PRIMARY KEY (image, file)) WITHOUT ROWID;
  CREATE INDEX files_by_file ON files (file);
)";

template <typename... Values>
std::vector<Image> select(sql::Database& database, const std::string& condition, const Values&... values) {
  sql::Query query = database.query(
      "SELECT name, image, created_at, digest, metadata_bytes, data_bytes, inodes"
      " FROM names JOIN layers USING (image) WHERE " +
      condition + " ORDER BY name, position");
  query.bind(values...);
  std::vector<Image> images;
  while (query.step()) {
    Image image;
    LayerInfo layer;
    query.read(image.name, image.digest, image.created_at, layer.digest, layer.metadata_bytes,
               layer.data_bytes, layer.inodes);
    if (images.empty() || images.back().name != image.name) images.push_back(std::move(image));
    images.back().layers.push_back(std::move(layer));
  }
  return images;
}

std::vector<std::string> first_column(sql::Query& query) {
  std::vector<std::string> texts;
  while (query.step()) query.read(texts.emplace_back());
  return texts;
}

}  // namespace

Index::Index(const std::string& directory, bool must_exist)
    : path_(directory + "/index.db"), reserve_path_(directory + "/reserve"), slow_(path_), quick_(path_) {
  set_up(must_exist);
  keep_reserve();
}

std::vector<Image> Index::named(const std::string& name) {
  const std::lock_guard lock(quick_mutex_);
  return select(quick_, "name = ?", name);
}

std::vector<Image> Index::with_digest(const std::string& digest) {
  const std::lock_guard lock(quick_mutex_);
  return select(quick_, "image = ?", digest);
}

std::vector<Image> Index::all() {
  const std::lock_guard lock(slow_mutex_);
  return select(slow_, "TRUE");
}

std::vector<std::string> Index::files_of(const std::string& digest) {
  const std::lock_guard lock(quick_mutex_);
  return first_column(quick_.query("SELECT file FROM files WHERE image = ?").bind(digest));
}

std::set<std::string> Index::all_files() {
  const std::lock_guard lock(slow_mutex_);
  const auto files = first_column(slow_.query("SELECT DISTINCT file FROM files ORDER BY file").bind());
  return {files.begin(), files.end()};
}

bool Index::needs(const std::string& file) {
  const std::lock_guard lock(quick_mutex_);
  return quick_.query("SELECT 1 FROM files WHERE file = ?").bind(file).step();
}

void Index::put(const Image& image, const std::vector<std::string>& files) {
  const std::lock_guard lock(slow_mutex_);
  keep_reserve();
  slow_.transaction([&] {
    forget(image.name);
    slow_.query("INSERT INTO names VALUES (?, ?, ?)").bind(image.name, image.digest, image.created_at).step();
    int64_t position = 0;
    for (const LayerInfo& layer : image.layers) {
      slow_.query("INSERT OR IGNORE INTO layers VALUES (?, ?, ?, ?, ?, ?)")
          .bind(image.digest, position++, layer.digest, layer.metadata_bytes, layer.data_bytes, layer.inodes)
          .step();
    }
    for (const std::string& file : files) {
      slow_.query("INSERT OR IGNORE INTO files VALUES (?, ?)").bind(image.digest, file).step();
    }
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
  const auto version = slow_.query("PRAGMA user_version").value<int64_t>();
  if (version == 0 && must_exist) {
    throw Error(Code::unreadable_data, path_ + " is missing or empty, though there are layers beside it");
  }
  if (version != 0 && version != kVersion) {
    throw Error(Code::unreadable_data, path_ + " has format " + std::to_string(version) +
                                           ", and this dsec reads only format " + std::to_string(kVersion));
  }
  // What the index doesn't list is swept away, so it must be sound.
  const auto verdict = slow_.query("PRAGMA quick_check(1)").value<std::string>();
  if (verdict != "ok") throw Error(Code::unreadable_data, path_ + " is damaged: " + verdict);
  slow_.execute("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL");
  if (version != 0) return;
  slow_.transaction([&] { slow_.execute(kSchema + ("PRAGMA user_version = " + std::to_string(kVersion))); });
}

void Index::forget(const std::string& name) {
  for (const std::string& digest :
       first_column(slow_.query("DELETE FROM names WHERE name = ? RETURNING image").bind(name))) {
    for (const std::string table : {"layers", "files"}) {
      slow_
          .query("DELETE FROM " + table +
                 " WHERE image = ?1 AND NOT EXISTS (SELECT 1 FROM names WHERE image = ?1)")
          .bind(digest)
          .step();
    }
  }
}

// If the disk is full already, the next import tries again.
void Index::keep_reserve() const {
  const Fd reserve(::open(reserve_path_.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
  if (reserve && ::lseek(reserve.get(), 0, SEEK_END) < static_cast<off_t>(kMiB))
    ::posix_fallocate(reserve.get(), 0, kMiB);
}

}  // namespace dsec::image
