#include "image/description.h"

#include <algorithm>
#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>
#include <boost/json/value_from.hpp>
#include <boost/json/value_to.hpp>

#include "base/error.h"
#include "digest/sha256.h"

namespace dsec::image {
namespace {

namespace json = boost::json;

// Only an image with base layers needs the second, so older nodes go on reading the others.
constexpr uint64_t kFirstVersion = 1;
constexpr uint64_t kVersionWithBaseLayers = 2;

// Each gives `visit` the stored name and the place of every field.
void fields_of(const Defaults* /*kind*/, auto& defaults, const auto& visit) {
  visit("env", defaults.env);
  visit("user", defaults.user);
  visit("workdir", defaults.workdir);
  visit("entrypoint", defaults.entrypoint);
  visit("cmd", defaults.cmd);
}

void fields_of(const LayerInfo* /*kind*/, auto& layer, const auto& visit) {
  visit("digest", layer.digest);
  visit("metadata_bytes", layer.metadata_bytes);
  visit("data_bytes", layer.data_bytes);
  visit("inodes", layer.inodes);
  visit("source", layer.source);
}

void fields_of(const store::Pack* /*kind*/, auto& pack, const auto& visit) {
  visit("id", pack.id);
  visit("bytes", pack.bytes);
  visit("stored_bytes", pack.stored_bytes);
}

json::object to_json(const auto& record) {
  json::object object;
  fields_of(&record, record,
            [&](const char* name, const auto& field) { object[name] = json::value_from(field); });
  return object;
}

template <typename Record>
Record from_json(const json::value& object) {
  Record record;
  fields_of(&record, record, [&]<typename Field>(const char* name, Field& field) {
    field = json::value_to<Field>(object.at(name));
  });
  return record;
}

// Boost writes any bytes, and a variable or a word of a command need not be UTF-8.
json::value parse_record(std::string_view text) {
  return json::parse(text, {}, {.allow_invalid_utf8 = true});
}

Error damaged() { return {Code::unreadable_data, "the record of an image is damaged"}; }

// Hashes become the names of files and objects.
void require_sound(const Described& described) {
  for (const auto& [file, pack] : described.packs) {
    if (!is_sha256_hex(file) || !is_sha256_hex(pack.id)) throw damaged();
  }
  for (const LayerInfo& layer : described.image.layers) {
    if (!layer.digest.starts_with(kDigestPrefix) || !described.packs.contains(layer.file())) throw damaged();
  }
  if (described.image.layers.size() <= described.image.base_layers) throw damaged();
}

}  // namespace

std::vector<std::string> Described::pack_ids() const {
  std::vector<std::string> ids;
  ids.reserve(packs.size());
  for (const auto& [file, pack] : packs) ids.push_back(pack.id);
  return ids;
}

bool Described::is_whole_in(store::Objects& objects) const {
  return std::ranges::all_of(packs, [&](const auto& item) {
    const auto object = objects.stat(item.second.key());
    return object && object->size == item.second.stored_bytes;
  });
}

std::string digest_of(const Image& image) {
  std::string text = "dsec image 1\n";
  for (const LayerInfo& layer : image.layers) text += layer.digest + "\n";
  const auto add = [&](const std::string& name, const std::string& value) {
    text += name + " " + std::to_string(value.size()) + " " + value + "\n";
  };
  const Defaults& defaults = image.defaults;
  for (const std::string& variable : defaults.env) add("env", variable);
  if (!defaults.user.empty()) add("user", defaults.user);
  if (!defaults.workdir.empty()) add("workdir", defaults.workdir);
  for (const std::string& word : defaults.entrypoint) add("entrypoint", word);
  for (const std::string& word : defaults.cmd) add("cmd", word);
  if (image.base_layers > 0) add("base_layers", std::to_string(image.base_layers));
  return std::string(kDigestPrefix) + sha256_hex(text);
}

std::string encode(const Defaults& defaults) { return json::serialize(to_json(defaults)); }

Defaults decode_defaults(std::string_view text) try {
  return from_json<Defaults>(parse_record(text));
} catch (const std::exception&) {
  throw damaged();
}

std::string encode(const Described& described) {
  json::array layers;
  for (const LayerInfo& layer : described.image.layers) layers.push_back(to_json(layer));
  json::object packs;
  for (const auto& [file, pack] : described.packs) packs[file] = to_json(pack);
  const Image& image = described.image;
  json::object object{{"version", image.base_layers > 0 ? kVersionWithBaseLayers : kFirstVersion},
                      {"layers", std::move(layers)},
                      {"packs", std::move(packs)},
                      {"defaults", to_json(image.defaults)},
                      {"origin", image.origin},
                      {"platform", image.platform}};
  if (!image.extras.empty()) object["extras"] = image.extras;
  if (!image.makers.empty()) object["makers"] = json::value_from(image.makers);
  if (image.base_layers > 0) object["base_layers"] = image.base_layers;
  return json::serialize(object);
}

Described decode_described(std::string_view text) try {
  const json::value object = parse_record(text);
  const json::value& version = object.at("version");
  if (version != kFirstVersion && version != kVersionWithBaseLayers)
    throw Error(Code::unreadable_data, "an image is from a newer dsec");
  Described described;
  Image& image = described.image;
  for (const json::value& layer : object.at("layers").as_array())
    image.layers.push_back(from_json<LayerInfo>(layer));
  for (const auto& [file, pack] : object.at("packs").as_object())
    described.packs.emplace(file, from_json<store::Pack>(pack));
  image.defaults = from_json<Defaults>(object.at("defaults"));
  image.origin = object.at("origin").as_string();
  image.platform = object.at("platform").as_string();
  if (const auto* const extras = object.as_object().if_contains("extras")) image.extras = extras->as_string();
  if (const auto* const makers = object.as_object().if_contains("makers"))
    image.makers = json::value_to<std::vector<std::string>>(*makers);
  if (version == kVersionWithBaseLayers) image.base_layers = object.at("base_layers").to_number<uint64_t>();
  image.is_shared = true;
  require_sound(described);
  image.digest = digest_of(image);
  return described;
} catch (const Error&) {
  throw;
} catch (const std::exception&) {
  throw damaged();
}

}  // namespace dsec::image
