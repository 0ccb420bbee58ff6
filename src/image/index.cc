#include "image/index.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <boost/algorithm/string/join.hpp>
#include <boost/algorithm/string/split.hpp>

#include "base/error.h"
#include "base/fd.h"
#include "base/units.h"
#include "image/description.h"

namespace dsec::image {
namespace {

// Each takes the index from one format to the next. A format covers the layout of the directory, and how
// layers are written, too.
constexpr std::array kMigrations{R"(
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
)",
                                 R"(
  ALTER TABLE names ADD origin TEXT NOT NULL DEFAULT '';
  ALTER TABLE names ADD platform TEXT NOT NULL DEFAULT '';
  ALTER TABLE names ADD defaults TEXT;
  CREATE INDEX names_by_origin ON names (origin);
  ALTER TABLE layers ADD source TEXT NOT NULL DEFAULT '';
  CREATE TABLE conversions (
    source TEXT PRIMARY KEY,
    metadata TEXT NOT NULL,
    blob TEXT NOT NULL,
    metadata_bytes INTEGER NOT NULL,
    data_bytes INTEGER NOT NULL,
    inodes INTEGER NOT NULL
  ) WITHOUT ROWID;
)",
                                 R"(
  ALTER TABLE names ADD extras TEXT NOT NULL DEFAULT '';
  ALTER TABLE names ADD base_layers INTEGER NOT NULL DEFAULT 0;
)",
                                 R"(
  ALTER TABLE names ADD makers TEXT NOT NULL DEFAULT '';  -- Parted by spaces.
)"};
constexpr int64_t kVersion = kMigrations.size();

// What stands for the image of a spare file.
constexpr const char* kSpare = "";

template <typename... Values>
std::vector<Image> select(sql::Database& database, const std::string& condition, const Values&... values) {
  sql::Query query = database.query(
      "SELECT name, image, created_at, origin, platform, defaults, extras, base_layers, makers, digest, "
      "metadata_bytes, data_bytes, inodes, source"
      " FROM names JOIN layers USING (image) WHERE " +
      condition + " ORDER BY name, position");
  query.bind(values...);
  std::vector<Image> images;
  while (query.step()) {
    Image image;
    LayerInfo layer;
    std::optional<std::string> defaults;
    std::string makers;
    query.read(image.name, image.digest, image.created_at, image.origin, image.platform, defaults,
               image.extras, image.base_layers, makers, layer.digest, layer.metadata_bytes, layer.data_bytes,
               layer.inodes, layer.source);
    if (images.empty() || images.back().name != image.name) {
      if (defaults) image.defaults = decode_defaults(*defaults);
      if (!makers.empty()) boost::split(image.makers, makers, [](char byte) { return byte == ' '; });
      images.push_back(std::move(image));
    }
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
  return select(quick_, "(image = ?1 OR origin = ?1)", digest);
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
    slow_.query("INSERT INTO names VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)")
        .bind(image.name, image.digest, image.created_at, image.origin, image.platform,
              encode(image.defaults), image.extras, image.base_layers, boost::join(image.makers, " "))
        .step();
    int64_t position = 0;
    for (const LayerInfo& layer : image.layers) {
      slow_.query("INSERT OR IGNORE INTO layers VALUES (?, ?, ?, ?, ?, ?, ?)")
          .bind(image.digest, position++, layer.digest, layer.metadata_bytes, layer.data_bytes, layer.inodes,
                layer.source)
          .step();
    }
    for (const std::string& file : files) {
      slow_.query("INSERT OR IGNORE INTO files VALUES (?, ?)").bind(image.digest, file).step();
      slow_.query("DELETE FROM files WHERE image = ? AND file = ?").bind(kSpare, file).step();
    }
  });
}

void Index::erase(const std::string& name) {
  make_room_for([&] { forget(name); });
}

std::optional<Index::Conversion> Index::conversion(const std::string& source) {
  const std::lock_guard lock(quick_mutex_);
  sql::Query query = quick_.query(
      "SELECT 'sha256:' || metadata, blob, metadata_bytes, data_bytes, inodes FROM conversions WHERE source "
      "= ?");
  if (!query.bind(source).step()) return std::nullopt;
  Conversion found{.layer = {.source = source}};
  query.read(found.layer.digest, found.blob, found.layer.metadata_bytes, found.layer.data_bytes,
             found.layer.inodes);
  return found;
}

void Index::put_conversion(const Conversion& conversion) {
  const LayerInfo& layer = conversion.layer;
  const std::lock_guard lock(slow_mutex_);
  slow_.transaction([&] {
    slow_.query("INSERT OR REPLACE INTO conversions VALUES (?, ?, ?, ?, ?, ?)")
        .bind(layer.source, layer.file(), conversion.blob, layer.metadata_bytes, layer.data_bytes,
              layer.inodes)
        .step();
    for (const std::string& file : {layer.file(), conversion.blob}) {
      slow_.query("INSERT INTO files SELECT ?1, ?2 WHERE ?2 != '' AND ?2 NOT IN (SELECT file FROM files)")
          .bind(kSpare, file)
          .step();
    }
  });
}

std::vector<std::string> Index::spare_files() { return files_of(kSpare); }

void Index::drop_spare(const std::vector<std::string>& files) {
  make_room_for([&] {
    for (const std::string& file : files) {
      slow_.query("DELETE FROM files WHERE image = ? AND file = ?").bind(kSpare, file).step();
    }
    slow_.execute("DELETE FROM conversions WHERE metadata NOT IN (SELECT file FROM files)");
  });
}

void Index::make_room_for(const std::function<void()>& removal) {
  const std::lock_guard lock(slow_mutex_);
  const auto attempt = [&] { slow_.transaction(removal); };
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
  if (version < 0 || version > kVersion) {
    throw Error(Code::unreadable_data, path_ + " has format " + std::to_string(version) +
                                           ", and this dsec reads formats up to " + std::to_string(kVersion));
  }
  // What the index doesn't list is swept away, so it must be sound.
  const auto verdict = slow_.query("PRAGMA quick_check(1)").value<std::string>();
  if (verdict != "ok") throw Error(Code::unreadable_data, path_ + " is damaged: " + verdict);
  slow_.execute("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL");
  if (version == kVersion) return;
  slow_.transaction([&] {
    for (int64_t step = version; step < kVersion; ++step) slow_.execute(kMigrations.at(step));
    slow_.execute("PRAGMA user_version = " + std::to_string(kVersion));
  });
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
