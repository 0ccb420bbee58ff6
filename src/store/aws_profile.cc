#include "store/aws_profile.h"

#include <fcntl.h>
#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cstdlib>
#include <map>

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"

namespace dsec::store {
namespace {

using Section = std::map<std::string, std::string>;

std::string variable(const char* name, const std::string& otherwise = {}) {
  const char* value = std::getenv(name);
  return value != nullptr && *value != '\0' ? value : otherwise;
}

// A system service has no HOME.
std::string home() {
  static const std::string kOfAccount = [] {
    passwd account{};
    passwd* found = nullptr;
    std::array<char, 4096> buffer{};
    ::getpwuid_r(::geteuid(), &account, buffer.data(), buffer.size(), &found);
    return std::string(found != nullptr ? found->pw_dir : "");
  }();
  return variable("HOME", kOfAccount);
}

Section read_section(const std::string& file, const std::string& title) {
  Section section;
  if (!exists_at(AT_FDCWD, file)) return section;
  const std::string text = read_file_at(AT_FDCWD, file);
  bool is_inside = false;
  for (const std::string_view raw : split(without_bom(text), '\n')) {
    const std::string_view line = trim(raw);
    if (line.starts_with('[')) {
      is_inside = trim(line.substr(1, line.find(']') - 1)) == title;
    } else if (const size_t equals = line.find('='); is_inside && equals != std::string::npos) {
      std::string name(trim(line.substr(0, equals)));
      std::ranges::transform(name, name.begin(), [](unsigned char letter) { return std::tolower(letter); });
      section[name] = trim(line.substr(equals + 1));
    }
  }
  return section;
}

std::string profile() { return variable("AWS_PROFILE", "default"); }

}  // namespace

AwsKey find_aws_key() {
  if (const std::string id = variable("AWS_ACCESS_KEY_ID"); !id.empty()) {
    return {id, variable("AWS_SECRET_ACCESS_KEY"), variable("AWS_SESSION_TOKEN"), "AWS_ACCESS_KEY_ID"};
  }
  const std::string file = variable("AWS_SHARED_CREDENTIALS_FILE", home() + "/.aws/credentials");
  Section section = read_section(file, profile());
  return {section["aws_access_key_id"], section["aws_secret_access_key"], section["aws_session_token"],
          "[" + profile() + "] of " + file};
}

Settings with_aws_defaults(Settings settings) {
  Section section = read_section(variable("AWS_CONFIG_FILE", home() + "/.aws/config"),
                                 profile() == "default" ? "default" : "profile " + profile());
  if (settings.endpoint.empty()) {
    settings.endpoint =
        variable("AWS_ENDPOINT_URL_S3", variable("AWS_ENDPOINT_URL", section["endpoint_url"]));
  }
  if (settings.region.empty())
    settings.region = variable("AWS_REGION", variable("AWS_DEFAULT_REGION", section["region"]));
  if (settings.region.empty()) settings.region = "us-east-1";
  check_settings(settings);
  return settings;
}

std::string aws_ca_file() { return variable("AWS_CA_BUNDLE"); }

}  // namespace dsec::store
