#include "oci/push.h"

#include "base/text.h"
#include "oci/export.h"
#include "oci/repositories.h"

namespace dsec::oci {
namespace {

bool has_blob(Repository& repository, const std::string& digest) try {
  repository.send("HEAD", "blobs/" + digest, {});
  return true;
} catch (const Error& error) {
  if (error.code() != Code::image_not_found) throw;
  return false;
}

void put_blob(Repository& repository, const std::string& digest, const web::FileRange& contents) {
  if (has_blob(repository, digest)) return;
  const auto place = repository.send("POST", "blobs/uploads/", {}).header("Location");
  if (!place)
    throw Error(Code::registry_unavailable, repository.registry() + " names no place for an upload");
  const std::string query =
      (place->find('?') == std::string::npos ? "?digest=" : "&digest=") + web::percent_encode(digest);
  repository.send_to(
      *place + query,
      {.method = "PUT", .headers = {{"Content-Type", "application/octet-stream"}}, .body = contents});
}

}  // namespace

std::string push(image::Store& store, const image::Stack& stack, const Settings& settings,
                 const PullRequest& destination, Job& job) {
  // A slip must not publish an image on Docker Hub.
  const std::optional<Remote> remote = locate(destination.image, "");
  if (!remote || remote->is_pinned())
    throw Error(Code::invalid_argument, "a push needs REGISTRY/NAME[:TAG], not " + quote(destination.image));
  const web::Client client(Code::registry_unavailable);
  Cooldowns cooldowns;
  const Context context{settings, client, cooldowns, destination, job};
  Repositories repositories(context, *remote);
  const auto attempt = [&](const std::function<void(Repository&)>& step) {
    repositories.attempt(SIZE_MAX, step);
  };
  try {
    const std::string manifest =
        export_blobs(store, stack, true, job, [&](const std::string& digest, uint64_t size, int file) {
          attempt([&](Repository& repository) { put_blob(repository, digest, {file, 0, size}); });
        });
    attempt([&](Repository& repository) {
      repository.send_to("../../manifests/" + remote->version, {.method = "PUT",
                                                                .headers = {{"Content-Type", kManifestType}},
                                                                .body = std::string_view(manifest)});
    });
    return digest_of(manifest);
  } catch (const Error& error) {
    throw error.within("push " + remote->text());
  }
}

}  // namespace dsec::oci
