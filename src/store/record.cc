#include "store/record.h"

#include <algorithm>
#include <boost/json.hpp>

#include "base/error.h"
#include "base/text.h"
#include "base/units.h"
#include "digest/sha256.h"
#include "store/parallel.h"

namespace dsec::store {
namespace {

namespace json = boost::json;

constexpr uint32_t kRecordVersion = 1;
constexpr uint64_t kMostBytes = 32 * kMiB;

// Without the hash, one wrong digit would make a pack look unneeded.
std::string first_line(std::string_view rest) {
  return std::to_string(kRecordVersion) + " " + sha256_hex(rest) + "\n";
}

Record parse(std::string_view text) {
  json::parse_options options;
  options.allow_invalid_utf8 = true;
  const json::value fields = json::parse(text, {}, options);
  const auto text_of = [](const json::value& value) { return std::string(value.as_string()); };
  Record record{.entry = {.name = text_of(fields.at("name")),
                          .digest = text_of(fields.at("digest")),
                          .created_at = fields.at("created_at").as_int64(),
                          .description = text_of(fields.at("description")),
                          .origin = text_of(fields.at("origin"))},
                .life = fields.at("life").as_int64()};
  for (const json::value& pack : fields.at("packs").as_array()) record.entry.packs.push_back(text_of(pack));
  return record;
}

}  // namespace

void write_record(Objects& objects, const std::string& key, const Record& record) {
  const Entry& entry = record.entry;
  const std::string rest =
      json::serialize(json::object{{"name", entry.name},
                                   {"digest", entry.digest},
                                   {"origin", entry.origin},
                                   {"created_at", entry.created_at},
                                   {"description", entry.description},
                                   {"packs", json::array(entry.packs.begin(), entry.packs.end())},
                                   {"life", record.life}}) +
      "\n";
  const std::string text = first_line(rest) + rest;
  if (text.size() > kMostBytes)
    throw Error(Code::limit_exceeded, "a record of the store holds at most 32 MiB");
  objects.put(key, text);
}

std::optional<Record> read_record(Objects& objects, const std::string& key) {
  const std::optional<std::string> contents = objects.get(key, kMostBytes);
  if (!contents) return std::nullopt;
  const std::string_view text = *contents;
  if (parse_number<uint32_t>(text.substr(0, text.find_first_of(" \n"))) > kRecordVersion) {
    throw Error(Code::unreadable_data,
                key + " in the store is in a newer format than dsec " DSEC_VERSION " reads");
  }
  const std::string_view rest = text.substr(text.find('\n') + 1);
  const auto damaged = [&] { return Error(Code::unreadable_data, key + " in the store is damaged"); };
  if (!text.starts_with(first_line(rest))) throw damaged();
  try {
    return parse(rest);
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception&) {
    throw damaged();
  }
}

std::vector<std::optional<Record>> read_records(Objects& objects, const std::vector<Listed>& listed,
                                                const std::stop_token& stop) {
  std::vector<std::optional<Record>> records(listed.size());
  in_parallel(listed.size(), kCallsAtOnce, [&](size_t index) {
    throw_if_stopped(stop);
    records[index] = read_record(objects, listed[index].key);
  });
  return records;
}

void throw_if_stopped(const std::stop_token& stop) {
  if (stop.stop_requested()) throw Error(Code::unavailable, "the collection was stopped");
}

std::vector<Listed> list_hashed(Objects& objects, const std::string& directory, size_t depth) {
  std::vector<Listed> listed = objects.list(directory);
  std::erase_if(listed, [&](const Listed& object) {
    const auto parts = split(std::string_view(object.key).substr(directory.size() + 1), '/');
    return parts.size() != depth || !std::ranges::all_of(parts, is_sha256_hex);
  });
  return listed;
}

std::string name_key(const std::string& name) { return "names/" + sha256_hex(name); }

std::vector<std::string> index_keys(const Entry& image) {
  const auto key_for = [&](const std::string& digest) {
    return "digests/" + hex_of(digest) + "/" + sha256_hex(image.name);
  };
  if (image.origin.empty()) return {key_for(image.digest)};
  return {key_for(image.digest), key_for(image.origin)};
}

std::string hex_of(const std::string& digest) {
  if (is_digest(digest)) return digest.substr(kDigestPrefix.size());
  throw Error(Code::invalid_argument, quote(digest) + " is no SHA-256 digest");
}

int64_t store_time(Objects& objects) {
  const std::string key = "tmp/" + random_hex(32);
  objects.put(key, "\n");
  const std::optional<Listed> probe = objects.stat(key);
  objects.remove(key);
  if (!probe || probe->written_at <= 0) {
    throw Error(Code::store_unavailable, "the store doesn't say when it took an object");
  }
  return probe->written_at;
}

bool have_common(const std::vector<std::string>& some, std::vector<std::string> others) {
  std::ranges::sort(others);
  return std::ranges::any_of(some,
                             [&](const std::string& one) { return std::ranges::binary_search(others, one); });
}

}  // namespace dsec::store
