#pragma once

#include <atomic>
#include <string>
#include <vector>

#include "oci/login.h"

namespace dsec::oci {

// An image's repository in one registry or mirror, for one pull or push. Safe across threads.
class Repository {
 public:
  Repository(const Context& context, const std::string& registry, const std::string& name)
      : line_(context, registry), login_(line_, name), name_(name) {}

  // One try. `path` is like "manifests/latest". Returns a success, or a 416.
  web::Response send(const std::string& method, const std::string& path, std::vector<web::Header> headers);

  // The same for a place that the registry has named for an upload. It may be relative to where those begin.
  web::Response send_to(const std::string& location, const web::Request& request);

  const std::string& registry() const { return line_.registry(); }
  bool has_answered() const { return scheme_ != Scheme::unknown; }

 private:
  enum class Scheme { unknown, https, http };

  web::Url url_of(Scheme scheme, const std::string& path) const;
  Answer send_by_any_scheme(const std::string& path, const web::Request& request,
                            const std::string& authorization);
  web::Response with_login(const std::string& path,
                           const std::function<Answer(const std::string& authorization)>& send);

  Line line_;
  Login login_;
  std::string name_;
  std::atomic<Scheme> scheme_ = Scheme::unknown;
};

}  // namespace dsec::oci
