#include "image/metadata_cache.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"
#include "base/units.h"
#include "digest/sha256.h"
#include "store/parallel.h"

namespace dsec::image {
namespace {

constexpr int64_t kCacheVersion = 1;
constexpr uint64_t kChunksAtOnce = 64;
constexpr size_t kLayersAtOnce = 8;

constexpr const char* kSchema = R"(
  PRAGMA journal_mode = WAL;
  PRAGMA synchronous = NORMAL;
  CREATE TABLE IF NOT EXISTS images (
    turn INTEGER PRIMARY KEY,
    digest TEXT NOT NULL UNIQUE,
    name TEXT NOT NULL,
    created_at INTEGER NOT NULL,
    description TEXT NOT NULL,
    metadata_bytes INTEGER NOT NULL,
    is_held INTEGER NOT NULL
  );
  CREATE TABLE IF NOT EXISTS files (image TEXT, file TEXT, PRIMARY KEY (image, file)) WITHOUT ROWID;
  CREATE INDEX IF NOT EXISTS files_by_file ON files (file);
)";

std::string made_directory(std::string path) {
  ensure_directory_at(AT_FDCWD, path, 0700);
  return path;
}

std::string sha256_of_file(const std::string& path) {
  const Fd file = open_at(AT_FDCWD, path, O_RDONLY);
  Sha256 hash;
  std::string buffer(256 * kKiB, '\0');
  while (const size_t size = read_some(file.get(), buffer)) hash.add({buffer.data(), size});
  return to_hex(hash.finish());
}

}  // namespace

MetadataCache::Records::Records(const std::string& path) : database(path) {
  const auto version = database.query("PRAGMA user_version").value<int64_t>();
  if (version > kCacheVersion) throw Error(Code::unreadable_data, path + " is from a newer dsec");
  database.execute(kSchema);
  if (version == 0) database.execute("PRAGMA user_version = " + std::to_string(kCacheVersion));
}

MetadataCache::MetadataCache(const std::string& directory, uint64_t most_bytes)
    : most_bytes_(most_bytes),
      records_(std::make_shared<Records>(made_directory(directory) + "/index.db")),
      pool_(std::make_shared<FilePool>(directory + "/files", [records = records_](const std::string& file) {
        const std::lock_guard lock(records->mutex);
        return records->database.query("SELECT 1 FROM files WHERE file = ?").bind(file).step();
      })) {
  std::set<std::string> wanted;
  sql::Query query = records_->database.query("SELECT file FROM files");
  for (std::string file; query.step(); wanted.insert(file)) query.read(file);
  pool_->keep_only(wanted);
}

std::vector<Described> MetadataCache::held() {
  const std::lock_guard lock(records_->mutex);
  sql::Query query = records_->database.query(
      "SELECT description, name, created_at FROM images WHERE is_held ORDER BY turn");
  std::vector<Described> all;
  for (std::string description; query.step();) {
    query.read(description);
    Image& image = all.emplace_back(decode_described(description)).image;
    query.read(image.name, image.created_at);
  }
  return all;
}

FilePool::Pin MetadataCache::fetch(const std::string& file, const store::Pack& pack,
                                   store::Objects& objects) {
  FilePool::Pin pin = pool_->pin(file);
  if (pool_->holds(file, pack.bytes)) {
    if (sha256_of_file(pool_->path_of(file)) == file) return pin;
    ::unlink(pool_->path_of(file).c_str());
  }
  const store::PackReader reader(objects, pack);
  FilePool::Draft draft(*pool_);
  Sha256 hash;
  for (uint64_t chunk = 0; chunk < pack.chunks(); chunk += kChunksAtOnce) {
    const std::string contents = reader.read(chunk, std::min(kChunksAtOnce, pack.chunks() - chunk));
    hash.add(contents);
    draft.write(contents);
  }
  if (to_hex(hash.finish()) != file)
    throw Error(Code::unreadable_data, pack.key() + " is not the layer " + file);
  return pool_->publish(draft, file, FilePool::Durability::derived);
}

std::shared_ptr<const Contents> MetadataCache::hold(const Described& described, store::Objects& objects) {
  const Image& image = described.image;
  Contents contents{
      .key = image.digest, .pins = std::vector<FilePool::Pin>(image.layers.size()), .packs = described.packs};
  store::in_parallel(image.layers.size(), kLayersAtOnce, [&](size_t index) {
    const std::string file = image.layers[index].file();
    contents.pins[index] = fetch(file, described.packs.at(file), objects);
  });

  uint64_t bytes = 0;
  for (const LayerInfo& layer : image.layers) {
    contents.places.emplace(layer.file(), pool_->path_of(layer.file()));
    bytes += layer.metadata_bytes;
  }
  for (const auto& [file, pack] : described.packs) {
    contents.places.emplace(file, pack);
    contents.key += pack.id;
  }
  contents.key = sha256_hex(contents.key);

  const std::lock_guard lock(records_->mutex);
  sql::Database& database = records_->database;
  const std::string description = encode(described);
  // With nothing to write, a node can take its sandboxes over on a full disk.
  if (!database.query("SELECT 1 FROM images WHERE digest = ? AND description = ? AND is_held")
           .bind(image.digest, description)
           .step()) {
    database.transaction([&] {
      database.query("INSERT OR REPLACE INTO images VALUES (NULL, ?, ?, ?, ?, ?, TRUE)")
          .bind(image.digest, image.name, image.created_at, description, bytes)
          .step();
      for (const LayerInfo& layer : image.layers) {
        database.query("INSERT OR IGNORE INTO files VALUES (?, ?)").bind(image.digest, layer.file()).step();
      }
    });
  }
  return std::make_shared<const Contents>(std::move(contents));
}

void MetadataCache::release(const std::string& digest) {
  const std::lock_guard lock(records_->mutex);
  records_->database.query("UPDATE images SET is_held = FALSE WHERE digest = ?").bind(digest).step();
}

void MetadataCache::trim() {
  std::vector<std::string> files;
  {
    const std::lock_guard lock(records_->mutex);
    sql::Database& database = records_->database;
    database.transaction([&] {
      database
          .query(
              "DELETE FROM images WHERE turn IN (SELECT turn FROM"
              " (SELECT turn, SUM(metadata_bytes) OVER (ORDER BY turn DESC) AS sum FROM images WHERE NOT "
              "is_held)"
              " WHERE sum > ?)")
          .bind(most_bytes_)
          .step();
      sql::Query query =
          database.query("DELETE FROM files WHERE image NOT IN (SELECT digest FROM images) RETURNING file");
      while (query.step()) query.read(files.emplace_back());
    });
  }
  for (const std::string& file : files) pool_->pin(file);  // It goes with its last pin.
}

}  // namespace dsec::image
