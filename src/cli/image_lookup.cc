#include "cli/image_lookup.h"

#include <set>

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
  if (!reference.starts_with(kPrefix) || reference.size() < kShortLength || reference.size() >= kFullLength) {
    return reference;
  }
  const json::value listing = call_persistently(client, "GET", "/v1/images");
  std::set<std::string> digests;
  for (const json::value& image : listing.at("images").as_array()) {
    for (const char* key : {"digest", "origin"}) {
      if (image.as_object().contains(key) && text_at(image, key).starts_with(reference))
        digests.insert(text_at(image, key));
    }
  }
  if (digests.empty())
    throw Error(Code::image_not_found, "no image's digest begins with " + quote(reference));
  if (digests.size() > 1)
    throw Error(Code::invalid_argument, "several digests begin with " + quote(reference));
  return *digests.begin();
}

SandboxOptions with_images_in_full(const Client& client, SandboxOptions sandbox) {
  sandbox.image = in_full(client, sandbox.image);
  if (sandbox.workspace) sandbox.workspace = in_full(client, *sandbox.workspace);
  for (std::string& toolkit : sandbox.toolkits) toolkit = in_full(client, toolkit);
  return sandbox;
}

}  // namespace dsec::cli
