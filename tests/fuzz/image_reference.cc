// A caller's name for an image, and where that would be pulled from.

#include "image/reference.h"
#include "oci/names.h"
#include "target.h"

namespace dsec::fuzz {
namespace {

// These go into a URL as they are.
void require_plain(const oci::Remote& remote) {
  const auto has_only = [](const std::string& text, const std::string& marks) {
    return !text.empty() && std::ranges::all_of(text, [&](unsigned char letter) {
      return std::isalnum(letter) != 0 || marks.find(static_cast<char>(letter)) != std::string::npos;
    });
  };
  REQUIRE(has_only(remote.registry, ".-_:[]") && oci::is_registry(remote.registry));
  REQUIRE(has_only(remote.repository, "./-_") && remote.repository.find("..") == std::string::npos);
  REQUIRE(has_only(remote.version, ".-_:") && !remote.version.starts_with('.'));
}

}  // namespace

bool examine(std::string_view input) {
  const auto reference =
      unless_refused({Code::invalid_argument}, [&] { return image::parse_reference(input); });
  if (!reference || has_any(reference->project.value_or(""), "@")) return false;  // `iam/` checks that part.
  const image::Reference again = image::parse_reference(reference->text());
  REQUIRE(again.text() == reference->text() && again.repository == reference->repository &&
          again.digest == reference->digest);
  const auto remote = oci::locate(input, oci::kDockerHub);
  REQUIRE(remote.has_value() != reference->repository.empty());
  if (!remote) return true;
  require_plain(*remote);
  REQUIRE(reference->allows(remote->name));
  // No way to write a name makes it another project's.
  REQUIRE(image::project_in(remote->name) == reference->project.value_or(""));
  return true;
}

std::vector<std::string> seeds() {
  const std::string digest = "sha256:" + std::string(64, 'a');
  return {"python:3.12", "lab/a::localhost:5000/b__c/d--e:V_1", "[::1]:443/a.b@" + digest, "/::" + digest};
}

}  // namespace dsec::fuzz
