#include "store/objects.h"

#include <regex.h>

#include <algorithm>

#include "base/text.h"
#include "store/kinds.h"

namespace dsec::store {
namespace {

bool is_like(const std::string& text, const char* pattern) {
  regex_t compiled{};
  if (::regcomp(&compiled, pattern, REG_EXTENDED | REG_ICASE | REG_NOSUB) != 0) throw std::bad_alloc();
  const bool matches = ::regexec(&compiled, text.c_str(), 0, nullptr, 0) == 0;
  ::regfree(&compiled);
  return matches;
}

// The text is not repeated, since a URL may have been given with a password.
void require(bool is_right, const std::string& rule) {
  if (!is_right) throw Error(Code::invalid_argument, "the store's " + rule);
}

}  // namespace

void check_settings(const Settings& settings) {
  const auto& [url, endpoint, region, patience, witness] = settings;
  require(
      url.empty() || url.starts_with('/') ||
          is_like(url, "^s3://[a-z0-9][-a-z0-9._]*(/[-a-z0-9_=][-a-z0-9._=]*)*/?$"),
      "URL must be a directory, or s3://BUCKET/PREFIX with only letters, digits and - . _ = in its parts");
  require(
      endpoint.empty() || is_like(endpoint, "^https?://([-a-z0-9._]+|\\[[0-9a-f:.]+\\])(:[0-9]{1,5})?/?$"),
      "endpoint must be like https://HOST or http://HOST:PORT");
  require(is_like(region, "^[-a-z0-9_]{0,64}$"), "region must be like us-east-1");
}

std::shared_ptr<Objects> open_objects(const Settings& settings) {
  require(!settings.url.empty(), "URL is missing");
  check_settings(settings);
  Settings tidy = settings;
  while (tidy.url.size() > 1 && tidy.url.ends_with('/')) tidy.url.pop_back();
  return tidy.url.starts_with('/') ? open_directory(tidy) : open_s3(tidy);
}

void probe(Settings settings, double patience) {
  settings.patience = std::min(settings.patience, patience);
  open_objects(settings)->list("notices");  // Next to always empty.
}

void check_key(const std::string& key) {
  for (const std::string_view part : split(key, '/')) {
    if (part.empty() || part.starts_with('.') || part.find('\0') != std::string_view::npos) {
      throw Error(Code::internal, quote(key) + " is no key of an object");
    }
  }
}

Error too_large(const std::string& key, uint64_t most_bytes) {
  return {Code::unreadable_data,
          key + " in the store is longer than " + std::to_string(most_bytes) + " bytes"};
}

}  // namespace dsec::store
