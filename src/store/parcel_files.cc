#include "store/parcel_files.h"

#include <sys/stat.h>
#include <unistd.h>
#include <zstd.h>

#include <boost/json.hpp>

#include "base/error.h"
#include "base/fd.h"
#include "base/text.h"
#include "base/units.h"
#include "digest/sha256.h"
#include "store/cipher.h"
#include "store/parallel.h"
#include "store/record.h"

namespace dsec::store {
namespace {

constexpr uint64_t kParcelPartBytes = 4 * kMiB;
constexpr size_t kParcelPartsAtOnce = 4;
constexpr size_t kHoleBytes = 4 * kKiB;

bool is_blank(std::string_view bytes) { return bytes.find_first_not_of('\0') == std::string_view::npos; }

// Those that are not wholly in a hole.
std::vector<uint64_t> parts_with_data(int file, uint64_t size) {
  std::vector<uint64_t> parts;
  for (uint64_t at = 0; at < size; at = (parts.back() + 1) * kParcelPartBytes) {
    const off_t data = ::lseek(file, static_cast<off_t>(at), SEEK_DATA);
    if (data < 0 && errno == ENXIO) break;
    if (static_cast<uint64_t>(check(data, "find a file's data")) >= size) break;
    parts.push_back(data / kParcelPartBytes);
  }
  return parts;
}

std::string compress_part(std::string_view plain) {
  std::string packed(ZSTD_compressBound(plain.size()), '\0');
  const size_t size = ZSTD_compress(packed.data(), packed.size(), plain.data(), plain.size(), 1);
  if (ZSTD_isError(size) != 0) throw Error(Code::internal, std::string("zstd: ") + ZSTD_getErrorName(size));
  packed.resize(size);
  return packed;
}

void write_around_holes(int file, std::string_view bytes, uint64_t offset) {
  for (size_t at = 0; at < bytes.size();) {
    size_t end = at;
    while (end < bytes.size() && !is_blank(bytes.substr(end, kHoleBytes)))
      end = std::min(end + kHoleBytes, bytes.size());
    while (at < end)
      at += check(::pwrite(file, &bytes[at], end - at, static_cast<off_t>(offset + at)), "unpack a parcel");
    at += kHoleBytes;
  }
}

}  // namespace

ParcelFiles::Address ParcelFiles::new_address(const std::string& sandbox_id) {
  return {std::string(kParcelsDirectory) + "/" + sandbox_id + "/" + random_hex(16), random_hex(32)};
}

ParcelFiles::ParcelFiles(Objects& objects, Address address, std::function<void()> require_wanted)
    : objects_(objects), address_(std::move(address)), require_wanted_(std::move(require_wanted)) {
  const auto steps = split(address_.directory, '/');
  if (steps.size() != 3 || steps[0] != kParcelsDirectory)
    throw Error(Code::invalid_argument, quote(address_.directory) + " is no parcel's directory");
}

std::string ParcelFiles::key_of(uint64_t file, uint64_t part) const {
  return address_.directory + "/" + std::to_string(file) + "-" + std::to_string(part);
}

boost::json::object ParcelFiles::add(int file) {
  struct stat status{};
  check(::fstat(file, &status), "examine a file for a parcel");
  if (!S_ISREG(status.st_mode)) throw Error(Code::internal, "a parcel takes only regular files");
  return add(file, status.st_size);
}

boost::json::object ParcelFiles::add(int file, uint64_t size) {
  const uint64_t number = files_++;
  const std::vector<uint64_t> parts = parts_with_data(file, size);
  std::vector<std::string> hashes(parts.size());
  in_parallel(parts.size(), kParcelPartsAtOnce, [&](size_t index) {
    require_wanted_();
    const uint64_t at = parts[index] * kParcelPartBytes;
    std::string bytes(std::min(kParcelPartBytes, size - at), '\0');
    if (read_full_at(file, bytes, at) != bytes.size())
      throw Error(Code::internal, "a file shrank on its way into a parcel");
    if (is_blank(bytes)) return;
    hashes[index] = sha256_hex(bytes);
    bytes = compress_part(bytes);
    const std::string key = key_of(number, parts[index]);
    apply_cipher(address_.secret, key, bytes);
    objects_.put(key, bytes);
  });
  boost::json::array listed;
  for (size_t index = 0; index < parts.size(); ++index) {
    if (!hashes[index].empty()) listed.push_back({{"index", parts[index]}, {"sha256", hashes[index]}});
  }
  return {{"number", number}, {"size", size}, {"parts", std::move(listed)}};
}

std::string ParcelFiles::fetch_part(const std::string& key, uint64_t size, std::string_view sha256) const {
  std::string plain(size, '\0');
  // Bytes may have been spoiled on their way, and not in the store.
  for (int tries = 0; tries < 2; ++tries) {
    std::optional<std::string> stored = objects_.get(key, ZSTD_compressBound(size));
    if (!stored) throw Error(Code::unreadable_data, "the parcel is damaged: " + key + " is missing");
    apply_cipher(address_.secret, key, *stored);
    if (ZSTD_decompress(plain.data(), size, stored->data(), stored->size()) == size &&
        sha256_hex(plain) == sha256)
      return plain;
  }
  throw Error(Code::unreadable_data, "the parcel is damaged: " + key + " is not what was written");
}

void ParcelFiles::fetch(const boost::json::value& added, int file) const {
  const auto number = added.at("number").to_number<uint64_t>();
  const auto size = added.at("size").to_number<uint64_t>();
  const boost::json::array& parts = added.at("parts").as_array();
  check(::ftruncate(file, static_cast<off_t>(size)), "size a file of a parcel");
  in_parallel(parts.size(), kParcelPartsAtOnce, [&](size_t index) {
    require_wanted_();
    const auto part = parts[index].at("index").to_number<uint64_t>();
    const uint64_t at = part * kParcelPartBytes;
    const uint64_t length = std::min(kParcelPartBytes, size - std::min(at, size));
    write_around_holes(file, fetch_part(key_of(number, part), length, parts[index].at("sha256").as_string()),
                       at);
  });
}

std::string ParcelFiles::fingerprint_of(const boost::json::value& added) {
  return sha256_hex(boost::json::serialize(boost::json::array{added.at("size"), added.at("parts")}));
}

void ParcelFiles::discard() const {
  const std::vector<Listed> listed = objects_.list(address_.directory);
  in_parallel(listed.size(), kCallsAtOnce, [&](size_t index) { objects_.remove(listed[index].key); });
}

}  // namespace dsec::store
