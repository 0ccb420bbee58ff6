#include "image/reference.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "digest/sha256.h"

namespace dsec::image {
namespace {

constexpr size_t kLongestRepository = 255;
constexpr size_t kLongestTag = 128;
constexpr auto kNone = std::string_view::npos;

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_lower_or_digit(char c) { return (c >= 'a' && c <= 'z') || is_digit(c); }
bool is_alphanumeric(char c) { return is_lower_or_digit(c) || (c >= 'A' && c <= 'Z'); }

// Runs of lower-case letters and digits, joined by ".", "_", "__" or dashes.
bool is_path_part(std::string_view part) {
  if (part.empty() || !is_lower_or_digit(part.front()) || !is_lower_or_digit(part.back())) return false;
  for (const auto* at = part.begin(); at != part.end();) {
    const auto* const start = std::find_if_not(at, part.end(), is_lower_or_digit);
    at = std::find_if(start, part.end(), is_lower_or_digit);
    const std::string_view joint(start, at);
    if (joint != "." && joint != "_" && joint != "__" && joint.find_first_not_of('-') != kNone) return false;
  }
  return true;
}

// A host name, IPv4 address or bracketed IPv6 address, and perhaps a port.
bool is_registry(std::string_view host) {
  if (const size_t colon = host.rfind(':'); colon != kNone && !host.ends_with(']')) {
    if (!parse_number<uint16_t>(host.substr(colon + 1))) return false;
    host = host.substr(0, colon);
  }
  if (host.size() > 2 && host.starts_with('[') && host.ends_with(']')) {
    return host.find_first_not_of("0123456789abcdefABCDEF:", 1) == host.size() - 1;
  }
  return std::ranges::all_of(split(host, '.'), [](std::string_view label) {
    return !label.empty() && label.front() != '-' && label.back() != '-' &&
           std::ranges::all_of(label, [](char c) { return is_alphanumeric(c) || c == '-'; });
  });
}

bool is_repository(std::string_view text) {
  const std::vector<std::string_view> parts = split(text, '/');
  const bool has_registry =
      parts.size() > 1 && parts[0].find_first_of(".:") != kNone && is_registry(parts[0]);
  return std::all_of(parts.begin() + (has_registry ? 1 : 0), parts.end(), is_path_part);
}

bool is_tag(std::string_view tag) {
  return !tag.empty() && tag.size() <= kLongestTag && tag[0] != '.' && tag[0] != '-' &&
         std::ranges::all_of(tag,
                             [](char c) { return is_alphanumeric(c) || c == '_' || c == '.' || c == '-'; });
}

}  // namespace

Qualified split_project(std::string_view text) {
  const size_t end = text.find_first_of(":[");  // An IPv6 address has two colons too.
  if (end == kNone || !text.substr(end).starts_with("::")) return {std::nullopt, text};
  return {text.substr(0, end), text.substr(end + 2)};
}

std::string project_in(std::string_view name) {
  const std::string_view project = split_project(name).project.value_or("");
  return std::string(project == "/" ? "" : project);
}

std::string name_seen_from(const std::string& viewer, const std::string& name) {
  const std::string project = project_in(name);
  if (project == viewer) return std::string(split_project(name).rest);
  return project.empty() ? "/::" + name : name;
}

std::string Reference::text() const {
  if (digest.empty()) return name();
  if (repository.empty()) return project ? (project->empty() ? "/" : *project) + "::" + digest : digest;
  return tag.empty() ? pinned_name() : name() + "@" + digest;
}

bool Reference::allows(std::string_view name) const {
  if (repository.empty()) return !project || project_in(name) == project;
  if (const size_t at = name.find('@'); at != kNone) return name.substr(0, at) == full_repository();
  return tag.empty() ? name.substr(0, name.rfind(':')) == full_repository() : name == this->name();
}

Reference parse_reference(std::string_view text) {
  const auto refusal = [&](const char* reason) {
    return Error(Code::invalid_argument, quote(text) + " is no image reference: " + reason);
  };
  if (text.find("://") != kNone) throw refusal("leave out the part up to '://'");
  Reference reference;
  auto [project, rest] = split_project(text);
  if (project) reference.project = project_in(text);
  const bool digest_alone = rest.starts_with(kDigestPrefix);
  if (const size_t at = rest.find('@'); digest_alone || at != kNone) {
    reference.digest = digest_alone ? rest : rest.substr(at + 1);
    if (!is_digest(reference.digest)) throw refusal("a digest is 'sha256:' and 64 lower-case hex digits");
    if (digest_alone) return reference;
    rest = rest.substr(0, at);
  }
  if (const size_t colon = rest.find_last_of(":/"); colon != kNone && rest[colon] == ':') {
    reference.tag = rest.substr(colon + 1);
    if (!is_tag(reference.tag)) {
      throw refusal(
          "a tag has 1 to 128 letters, digits, '_', '.' and '-', and starts with neither of the last two");
    }
    rest = rest.substr(0, colon);
  }
  if (rest.size() > kLongestRepository || rest == "sha256" || !is_repository(rest)) {
    throw refusal("a name has up to 255 lower-case letters and digits, joined by '/', '.', '_' or '-'");
  }
  reference.repository = rest;
  return reference;
}

std::string name_for_new_image(std::string_view text, std::string_view origin) {
  const Reference reference = parse_reference(text);
  if (reference.digest.empty()) return reference.name();
  if (reference.digest == origin && !reference.repository.empty()) return reference.pinned_name();
  throw Error(Code::invalid_argument, quote(text) + " has a digest; name a new image NAME[:TAG]");
}

}  // namespace dsec::image
