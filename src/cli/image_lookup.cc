#include "cli/image_lookup.h"

#include <map>

#include "base/text.h"
#include "cli/answers.h"
#include "cli/reconnect.h"

namespace dsec::cli {
namespace {

namespace json = boost::json;

constexpr std::string_view kPrefix = "sha256:";
constexpr size_t kShortLength = kPrefix.size() + 12;
constexpr size_t kFullLength = kPrefix.size() + 64;

}  // namespace

json::value find_image(const Client& client, const std::string& reference) {
  try {
    return call_persistently(client, "GET", image_target(reference));
  } catch (const Error& error) {
    if (error.code() != Code::image_not_found) throw;
    return nullptr;
  }
}

std::string short_digest(const std::string& digest) { return digest.substr(0, kShortLength); }

std::string in_full(const Client& client, const std::string& reference) {
  const size_t colons = reference.find("::" + std::string(kPrefix));
  const std::string project = colons == std::string::npos ? "" : reference.substr(0, colons + 2);
  const std::string start = reference.substr(project.size());
  if (!start.starts_with(kPrefix) || start.size() < kShortLength || start.size() >= kFullLength)
    return reference;
  const json::value listing = call_persistently(client, "GET", "/v1/images");
  std::map<std::string, std::string> digests;  // With the PROJECT:: to reach each by.
  for (const json::value& image : listing.at("images").as_array()) {
    const std::string name = text_at(image, "name");
    const std::string home = name.find("::") < name.find('[') ? name.substr(0, name.find("::") + 2) : "";
    for (const char* key : {"digest", "origin"}) {
      if (!image.as_object().contains(key) || !text_at(image, key).starts_with(start)) continue;
      std::string& way = digests.try_emplace(text_at(image, key), home).first->second;
      if (home.empty() || !project.empty()) way = project;
    }
  }
  if (digests.empty())
    throw Error(Code::image_not_found, "no image's digest begins with " + quote(reference));
  if (digests.size() > 1)
    throw Error(Code::invalid_argument, "several digests begin with " + quote(reference));
  return digests.begin()->second + digests.begin()->first;
}

SandboxOptions with_images_in_full(const Client& client, SandboxOptions sandbox) {
  sandbox.image = in_full(client, sandbox.image);
  if (sandbox.workspace) sandbox.workspace = in_full(client, *sandbox.workspace);
  for (std::string& toolkit : sandbox.toolkits) toolkit = in_full(client, toolkit);
  return sandbox;
}

}  // namespace dsec::cli
