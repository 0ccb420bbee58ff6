#include "oci/puller.h"

#include "base/text.h"
#include "oci/layers.h"
#include "oci/repositories.h"

namespace dsec::oci {

std::optional<image::Image> Puller::find(const std::string& name, const Job& job) const {
  try {
    return job.may_replace ? store_.find_published(name) : store_.find(name);
  } catch (const Error& error) {
    // A pull replaces a record that is damaged.
    if (error.code() != Code::image_not_found && error.code() != Code::unreadable_data) throw;
    return std::nullopt;
  }
}

// An index's digest stands for the host's image in it. That of another platform has its own manifest's as
// its origin, so that neither is taken for the other.
Pulled Puller::pull(const Remote& remote, const PullRequest& request, Job& job) {
  job.check();
  job.maker = request.maker;
  const Platform platform = parse_platform(request.platform);
  const bool is_foreign = platform != parse_platform("");
  const Context context{settings_, client_, cooldowns_, request, job};
  Repositories repositories(context, remote);

  if (request.force) job.reuse = image::Reuse::nothing;
  std::optional<image::Image> known = request.force ? std::nullopt : find(remote.name, job);
  if (known && (!job.may_replace || (remote.is_pinned() && !is_foreign))) return {*known};
  if (known && !known->origin.empty() && request.platform.empty() &&
      repositories.current_digest() == known->origin)
    return {*known};

  const std::string top = repositories.top_manifest();
  std::string origin = digest_of(top);
  std::string digest = origin;
  const Manifest manifest = repositories.image_in(parse_manifest(top), platform, digest);
  const bool was_chosen = digest != origin;
  if (is_foreign && was_chosen && remote.is_pinned()) {
    throw Error(Code::invalid_argument,
                "that digest stands for this node's platform; for " + platform.text() + ", pull " + digest);
  }
  if (is_foreign) origin = digest;
  if (known && known->origin == origin && (was_chosen || request.platform.empty())) return {*known};

  const Config config = parse_config(repositories.document(manifest.config));
  // As with Docker, a lone image is taken whatever it says of itself, unless a platform was asked for.
  if (!was_chosen && !request.platform.empty() && !fitness(config.platform, platform)) {
    throw Error(Code::image_not_found,
                "it has no image for " + platform.text() + ", only for " + quote(config.platform.text()));
  }
  const std::vector<image::Layer> layers = convert_layers(store_, repositories, manifest.layers, config, job);
  if (!job.may_replace) known = find(remote.name, job);
  if (!job.may_replace && known) return {*known};
  const image::Image image = store_.assemble(
      remote.name, layers, {config.defaults, origin, config.platform_text(), config.extras}, job.maker);
  return {image, !known || known->digest != image.digest};
}

}  // namespace dsec::oci
