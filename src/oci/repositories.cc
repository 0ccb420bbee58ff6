#include "oci/repositories.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"
#include "oci/download.h"
#include "web/backoff.h"

namespace dsec::oci {
namespace {

using Kind = web::TransportError::Kind;

constexpr double kBriefPatience = 2;  // For what looks more like a mistake than like an outage.
constexpr double kSilentMirrorHold = 30;

struct Candidate {
  Repository& repository;
  std::optional<Error> error;
  bool is_out = false;
};

bool is_refusal(Code code) { return code == Code::image_not_found || code == Code::registry_denied; }

bool is_outage(const Error& error, const Repository& repository) {
  const auto* transport = dynamic_cast<const web::TransportError*>(&error);
  if (transport == nullptr) return dynamic_cast<const Busy*>(&error) != nullptr;
  if (transport->kind() == Kind::stalled || transport->kind() == Kind::broken) return true;
  return repository.has_answered() && transport->kind() != Kind::certificate;
}

Error summary_of(const std::vector<Candidate>& candidates) {
  const Error& last = *candidates.back().error;
  std::string message = last.what();
  for (size_t i = 0; i + 1 < candidates.size(); ++i)
    message += std::string("; mirror: ") + candidates[i].error->what();
  return Error(last.code(), message).blamed_on(last.fault());
}

}  // namespace

Repositories::Repositories(const Context& context, const Remote& remote)
    : context_(context), remote_(remote) {
  // Such a one may have no login, and hold what other projects have pushed; or be no registry at all.
  const Settings& settings = context.settings;
  const std::string& registry = remote.registry;
  if (!context.request.is_the_roots() && (web::is_loopback(registry) || settings.is_insecure(registry)) &&
      !settings.is_lent(registry) && registry != settings.default_registry) {
    throw Error(Code::permission_denied,
                registry + " is the node's own to reach, unless its [images] lent_registries lists that");
  }
  if (const auto found = context.settings.mirrors.find(remote.registry);
      found != context.settings.mirrors.end()) {
    for (const Mirror& mirror : found->second) {
      all_.emplace_back(context, mirror.registry, mirror.prefix + remote.repository);
    }
  }
  all_.emplace_back(context, remote.registry, remote.repository);
}

void Repositories::attempt(size_t skipped_mirrors, const std::function<void(Repository&)>& step) {
  const double patience = context_.settings.patience;
  web::Backoff backoff(patience, [&] { context_.job.check(); });
  std::vector<Candidate> candidates;
  for (size_t i = std::min(skipped_mirrors, all_.size() - 1); i < all_.size(); ++i) {
    candidates.push_back({all_[i]});
  }
  for (;;) {
    std::optional<double> shortest_hold;
    for (Candidate& candidate : candidates) {
      if (candidate.is_out) continue;
      const std::string& registry = candidate.repository.registry();
      const bool is_mirror = &candidate != &candidates.back();
      const double began_with = backoff.seconds_left();
      try {
        const double held = context_.cooldowns.seconds_left(registry);
        if (held <= 0) return step(candidate.repository);
        if (!candidate.error)
          candidate.error =
              Busy(fmt::format("{} is at its rate limit or busy, for {:.0f} s more", registry, held));
      } catch (const Error& error) {
        const Code code = error.code();
        if (!is_refusal(code) && code != Code::registry_unavailable && code != Code::digest_mismatch) throw;
        candidate.error = error;
        if (is_refusal(code) && !is_mirror) throw summary_of(candidates);
        candidate.is_out =
            code != Code::registry_unavailable ||
            (!is_outage(error, candidate.repository) && patience - backoff.seconds_left() > kBriefPatience);
        if (is_mirror && code == Code::registry_unavailable &&
            began_with - backoff.seconds_left() > kBriefPatience) {
          context_.cooldowns.hold(registry, std::min(kSilentMirrorHold, patience / 2), patience);
        }
      }
      if (!candidate.is_out)
        shortest_hold = std::min(shortest_hold.value_or(patience), context_.cooldowns.seconds_left(registry));
    }
    if (!shortest_hold || !backoff.pause(shortest_hold)) throw summary_of(candidates);
  }
}

std::string Repositories::current_digest() {
  std::string digest;
  attempt(0, [&](Repository& repository) {
    try {
      digest = repository.send("HEAD", "manifests/" + remote_.version, {})
                   .header("Docker-Content-Digest")
                   .value_or("");
    } catch (const Error& error) {
      // Some registries know no HEAD.
      if (error.code() != Code::registry_unavailable || is_outage(error, repository) ||
          !repository.has_answered())
        throw;
    }
  });
  return digest;
}

std::string Repositories::top_manifest() {
  std::string text;
  attempt(0, [&](Repository& repository) {
    web::Response response = repository.send("GET", "manifests/" + remote_.version, {});
    const std::string type = response.header("Content-Type").value_or("");
    if (type.starts_with("text/html")) {
      throw Error(Code::registry_unavailable,
                  repository.registry() + " answered with a web page, not as a registry");
    }
    try {
      text = response.text(kMostManifestBytes);
    } catch (const Error& error) {
      if (error.code() != Code::limit_exceeded) throw;
      throw Error(Code::limit_exceeded, "its manifest is larger than 4 MiB");
    }
    // The digest of schema 1 leaves out its signatures, and it is better refused for what it is.
    if (type.find("prettyjws") != std::string::npos) parse_manifest(text);
    const std::string wanted =
        remote_.is_pinned() ? remote_.version : response.header("Docker-Content-Digest").value_or("");
    if (wanted.starts_with(kDigestPrefix) && wanted != digest_of(text)) {
      throw Error(Code::digest_mismatch, fmt::format("the manifest from {} has the digest {}, not {}",
                                                     repository.registry(), digest_of(text), quote(wanted)));
    }
  });
  return text;
}

tar::Input Repositories::open(const Descriptor& blob, size_t failed_tries) {
  return [download = std::make_shared<Download>(*this, blob, failed_tries)](std::span<char> buffer) {
    return download->read(buffer);
  };
}

}  // namespace dsec::oci
