#include "oci/repository.h"

#include "base/text.h"
#include "oci/names.h"

namespace dsec::oci {

using Kind = web::TransportError::Kind;

// The second is for a token that expired between its making and its use.
constexpr int kMostRenewals = 2;

constexpr const char* kManifestTypes =
    "application/vnd.oci.image.index.v1+json, application/vnd.oci.image.manifest.v1+json, "
    "application/vnd.docker.distribution.manifest.list.v2+json, "
    "application/vnd.docker.distribution.manifest.v2+json, */*";

web::Url Repository::url_of(Scheme scheme, const std::string& path) const {
  const std::string start = scheme == Scheme::http ? "http://" : "https://";
  const std::optional<web::Url> url =
      web::parse_url(start + api_host(registry()) + "/v2/" + name_ + "/" + path);
  if (!url) throw Error(Code::invalid_argument, quote(registry()) + " is no registry's address");
  return *url;
}

Answer Repository::send_by_any_scheme(const std::string& path, const web::Request& request,
                                      const std::string& authorization) {
  const auto send_by = [&](Scheme scheme) {
    Answer answer = line_.send(url_of(scheme, path), request, authorization);
    scheme_ = scheme;
    return answer;
  };
  if (has_answered()) return send_by(scheme_);
  try {
    return send_by(Scheme::https);
  } catch (const web::TransportError& error) {
    if (!line_.is_lax(registry())) {
      if (error.kind() != Kind::handshake && error.kind() != Kind::certificate) throw;
      throw Error(error.code(), std::string(error.what()) + "; see [images] ca_file and insecure_registries");
    }
    if (error.kind() != Kind::handshake && error.kind() != Kind::unreachable) throw;
  }
  return send_by(Scheme::http);
}

web::Response Repository::send(const std::string& method, const std::string& path,
                               std::vector<web::Header> headers) {
  if (path.starts_with("manifests/")) headers.push_back({"Accept", kManifestTypes});
  const web::Request request{.method = method, .headers = std::move(headers)};
  return with_login(path, [&](const std::string& authorization) {
    return send_by_any_scheme(path, request, authorization);
  });
}

web::Response Repository::send_to(const std::string& location, const web::Request& request) {
  const std::string path = "blobs/uploads/";
  const web::Url own = url_of(scheme_, path);
  const std::optional<web::Url> url = web::parse_url(location, own.text);
  if (!url) throw Error(Code::registry_unavailable, registry() + " names no valid URL for an upload");
  return with_login(path, [&](const std::string& authorization) {
    const bool is_elsewhere = !url->has_origin_of(own);
    Answer answer = line_.send(*url, request, is_elsewhere ? "" : authorization);
    answer.is_from_elsewhere |= is_elsewhere;
    return answer;
  });
}

web::Response Repository::with_login(const std::string& path,
                                     const std::function<Answer(const std::string& authorization)>& send) {
  for (int renewals = 0;; ++renewals) {
    const std::string authorization = login_.authorization();
    Answer answer = send(authorization);
    if (answer.status() / 100 == 2 || answer.status() == 416) return std::move(answer.response);
    // Where blobs lie is the registry's own affair, and that host has no claim to a login.
    if (answer.is_from_elsewhere || (!answer.is_refusal() && answer.status() != 404)) {
      throw Error(Code::registry_unavailable, answer.complaint);
    }
    if (answer.status() == 404)
      throw Error(Code::image_not_found, answer.complaint + ", for " + name_ + "/" + path);
    if (renewals == kMostRenewals || !login_.renew(url_of(scheme_, path), answer, authorization))
      throw login_.denial(answer);
  }
}

}  // namespace dsec::oci
