#include "docker/images.h"

#include <fnmatch.h>

#include "base/text.h"
#include "codec/json.h"
#include "docker/container.h"
#include "docker/filters.h"
#include "docker/routes.h"

namespace dsec::docker {
namespace {

constexpr std::string_view kUntagged = "untagged:";
constexpr std::string_view kDigestsStart = "sha256:";

Task<json::array> all_images(foreign::Api& api) {
  const Ask ask{.method = "GET", .path = {"images"}};
  json::object listing = co_await api.call(ask);
  co_return std::move(listing.at("images").as_array());
}

Task<std::optional<FoundImage>> look_up_name(foreign::Api& api, const std::string& name) {
  const Ask ask{.method = "GET", .path = {"images", name}};
  FoundImage found{name};
  try {
    found.record = co_await api.call(ask);
    co_return found;
  } catch (const Error& error) {
    if (error.code() != Code::image_not_found && error.code() != Code::invalid_argument) throw;
  }
  co_return std::nullopt;
}

Task<> forget_name(foreign::Api& api, const std::string& name) {
  const Ask ask{.method = "DELETE", .path = {"images", name}};
  co_await api.call(ask);
}

std::string repository_of(const std::string& name) {
  return name.substr(0, name.find('@') != std::string::npos ? name.find('@') : name.rfind(':'));
}

void add_name(json::object& described, const json::object& image) {
  const std::string name = familiar_name(text_at(image, "name"));
  if (name.starts_with(kUntagged)) return;
  if (name.find('@') == std::string::npos) described["RepoTags"].as_array().emplace_back(name);
  json::array& digests = described["RepoDigests"].as_array();
  const json::value pinned(repository_of(name) + '@' + text_at(image, "origin"));
  if (image.at("origin").is_string() && std::ranges::count(digests, pinned) == 0) digests.push_back(pinned);
}

json::object labels_of(const json::object& image) {
  return codec::field_or(image.at("config").as_object(), "Labels", json::object());
}

json::object outline_of(const json::object& image) {
  return {{"Id", image.at("digest")},
          {"RepoTags", json::array()},
          {"RepoDigests", json::array()},
          {"Size", image.at("size_bytes")},
          {"VirtualSize", image.at("size_bytes")},
          {"Created", image.at("created_at").to_number<int64_t>()}};
}

json::object details_of(const json::object& image) {
  const json::value& defaults = image.at("defaults");
  const auto or_null = [](const json::value& list) { return list.as_array().empty() ? json::value() : list; };
  json::object config = image.at("config").as_object();
  config["Env"] = defaults.at("env");
  config["User"] = text_at(defaults, "user");
  config["WorkingDir"] = text_at(defaults, "workdir");
  config["Entrypoint"] = or_null(defaults.at("entrypoint"));
  config["Cmd"] = or_null(defaults.at("cmd"));
  config.emplace("Labels", nullptr);
  json::array layers;
  for (const json::value& layer : image.at("layers").as_array()) layers.push_back(layer.at("digest"));
  const std::string platform = text_at(image, "platform");
  const std::vector<std::string_view> parts = split(platform, '/');
  json::object details = outline_of(image);
  details["Created"] = foreign::as_rfc_3339(image.at("created_at").to_number<double>());
  details["Config"] = std::move(config);
  details["Os"] = "linux";
  details["Architecture"] = parts.size() > 1 ? parts[1] : kArchitecture;
  details["Parent"] = "";
  details["Author"] = text_at(labels_of(image), kAuthorLabel);
  details["Comment"] = text_at(labels_of(image), kCommentLabel);
  details["RootFS"] = json::object{{"Type", "layers"}, {"Layers", layers}};
  return details;
}

bool is_listed(const Filters& filters, const std::string& old_filter, const json::object& image) {
  const std::string name = familiar_name(text_at(image, "name"));
  const auto is_named = [&](const std::string& given) {
    const std::string pattern = familiar_name(given);
    return ::fnmatch(pattern.c_str(), name.c_str(), FNM_PATHNAME) == 0 ||
           ::fnmatch(pattern.c_str(), repository_of(name).c_str(), FNM_PATHNAME) == 0;
  };
  const auto is_as_dangling = [&](const std::string& wanted) {
    return name.starts_with(kUntagged) == (wanted == "true" || wanted == "True" || wanted == "1");
  };
  return filters.pass("reference", is_named) && (old_filter.empty() || is_named(old_filter)) &&
         filters.pass("dangling", is_as_dangling) && filters.pass_labels(labels_of(image));
}

// Of the caller's own project.
Task<std::vector<std::string>> names_of(foreign::Api& api, const json::object& wanted) {
  const json::array images = co_await all_images(api);
  std::vector<std::string> names;
  for (const json::value& image : images) {
    if (image.at("digest") == wanted.at("digest") && image.at("project") == wanted.at("project"))
      names.push_back(text_at(image, "name"));
  }
  co_return names;
}

}  // namespace

void require_own_platform(const std::string& platform) {
  for (const std::string_view part : split(platform, '/')) {
    if (!platform.empty() && part != "linux" && part != kArchitecture && part != kMachine && part != "v8")
      throw unsupported("the platform " + quote(platform), "it runs linux/" + std::string(kArchitecture));
  }
}

std::string familiar_name(std::string name) {
  for (const std::string_view hub : {"docker.io/", "index.docker.io/"}) {
    if (name.starts_with(hub)) name.erase(0, hub.size());
  }
  constexpr std::string_view kOfficial = "library/";
  if (name.starts_with(kOfficial) && std::ranges::count(name, '/') == 1) name.erase(0, kOfficial.size());
  return name;
}

std::string with_tag(const std::string& name) {
  const size_t mark = name.find_last_of(":/");
  return mark != std::string::npos && name[mark] == ':' ? name : name + ":latest";
}

bool begins_id(std::string_view reference, std::string_view digest) {
  if (reference.starts_with(kDigestsStart)) reference.remove_prefix(kDigestsStart.size());
  return is_hex(reference) && digest.starts_with(std::string(kDigestsStart).append(reference));
}

std::string name_from(const std::string& repository, const std::string& tag) {
  if (repository.empty() || tag.empty()) return familiar_name(repository);
  const std::string name = familiar_name(repository);
  return repository_of(with_tag(name)) + (tag.starts_with(kDigestsStart) ? '@' : ':') + tag;
}

std::string name_for_untagged() { return std::string(kUntagged) + random_hex(6); }

Task<FoundImage> find_image(foreign::Api& api, const std::string& reference) {
  const std::string name = familiar_name(reference);
  std::optional<FoundImage> found = co_await look_up_name(api, name);
  if (!found && name != reference) found = co_await look_up_name(api, reference);
  if (found) co_return std::move(*found);
  if (is_hex(reference) || reference.starts_with(kDigestsStart)) {
    const json::array images = co_await all_images(api);
    for (const json::value& image : images) {
      const std::string digest = text_at(image, "digest");
      if (!begins_id(reference, digest)) continue;
      if (found && found->reference != digest) throw Objection(400, "several images begin with " + reference);
      found = {digest, image.as_object()};
    }
  }
  if (!found) throw Objection(404, "No such image: " + with_tag(reference));
  co_return std::move(*found);
}

Task<> list_images(Visit& visit) {
  const Filters filters(visit, {"reference", "dangling", "label"});
  json::array images = co_await all_images(visit.api);
  std::ranges::stable_sort(images, std::greater(), [](const json::value& image) {
    return image.at("created_at").to_number<double>();
  });
  json::array listed;
  std::map<std::string, size_t> places;
  for (const json::value& each : images) {
    const json::object& image = each.as_object();
    if (!is_listed(filters, visit.query("filter"), image)) continue;
    const auto [place, is_new] = places.emplace(text_at(image, "digest"), listed.size());
    if (is_new) {
      json::object& summary = listed.emplace_back(outline_of(image)).as_object();
      summary["Labels"] = labels_of(image);
      summary["ParentId"] = "";
      summary["SharedSize"] = summary["Containers"] = -1;
    }
    add_name(listed[place->second].as_object(), image);
  }
  co_await visit.answer(200, listed);
}

// By its name it shows that name alone, since finding the others means reading all of a store's.
Task<> inspect_image(Visit& visit) {
  FoundImage image = co_await find_image(visit.api, visit.subject);
  json::object details = details_of(image.record);
  std::vector<std::string> names(1, text_at(image.record, "name"));
  if (image.reference.starts_with(kDigestsStart)) names = co_await names_of(visit.api, image.record);
  for (const std::string& name : names) {
    image.record["name"] = name;
    add_name(details, image.record);
  }
  co_await visit.answer(200, details);
}

// dsec keeps no history, so this is one entry for the whole.
Task<> tell_history(Visit& visit) {
  const FoundImage image = co_await find_image(visit.api, visit.subject);
  json::object entry = outline_of(image.record);
  add_name(entry, image.record);
  entry["Tags"] = json::value(entry["RepoTags"]);
  entry["CreatedBy"] = entry["Comment"] = "";
  const json::value history = json::array(1, entry);
  co_await visit.answer(200, history);
}

Task<> tag_image(Visit& visit) {
  const std::string name = name_from(visit.query("repo"), visit.query("tag"));
  if (name.empty()) throw Objection(400, "repo is missing");
  const FoundImage image = co_await find_image(visit.api, visit.subject);
  Ask ask{.method = "POST", .path = {"images", image.reference, "names"}};
  ask.query.emplace_back("name", name);
  co_await visit.api.call(ask);
  const std::string earlier = text_at(image.record, "name");
  try {
    if (earlier.starts_with(kUntagged)) co_await forget_name(visit.api, earlier);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the caller may not remove images, or another has.
  }
  co_await visit.exchange.respond(201, "text/plain", {});
}

Task<> remove_image(Visit& visit) {
  const FoundImage image = co_await find_image(visit.api, visit.subject);
  const bool is_by_id = image.reference.starts_with(kDigestsStart);
  std::vector<std::string> names(1, image.reference);
  if (is_by_id) names = co_await names_of(visit.api, image.record);
  const auto is_tag = [](const std::string& name) { return !name.starts_with(kUntagged); };
  if (std::ranges::count_if(names, is_tag) > 1 && !visit.flag("force"))
    throw conflict("conflict: unable to delete " + visit.subject +
                   " (must be forced) - image has several names");
  json::array done;
  for (const std::string& name : names) {
    co_await forget_name(visit.api, name);
    if (is_tag(name)) done.emplace_back(json::object()).as_object()["Untagged"] = with_tag(name);
  }
  if (is_by_id) done.emplace_back(json::object()).as_object()["Deleted"] = image.reference;
  co_await visit.answer(200, done);
}

}  // namespace dsec::docker
