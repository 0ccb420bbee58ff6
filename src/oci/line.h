#pragma once

#include <string>

#include "oci/cooldowns.h"
#include "oci/job.h"
#include "oci/settings.h"
#include "web/client.h"
#include "web/url.h"

namespace dsec::oci {

// What one pull works with.
struct Context {
  const Settings& settings;
  const web::Client& client;
  Cooldowns& cooldowns;
  const PullRequest& request;
  Job& job;
};

// The server said that the same request may succeed later.
struct Busy : Error {
  explicit Busy(std::string message) : Error(Code::registry_unavailable, std::move(message)) {}
};

struct Answer {
  web::Response response;
  std::string complaint;           // Unless it is a success: who said what, for a message.
  bool is_from_elsewhere = false;  // After a redirect to another host.

  int status() const { return response.status(); }
  bool is_refusal() const { return status() == 401 || status() == 403; }
};

// Carries requests for one registry: to itself, to its token server, and to where it keeps its blobs.
class Line {
 public:
  Line(const Context& context, std::string registry) : context_(context), registry_(std::move(registry)) {}

  // Follows redirects. `authorization` and the body go only to the origin of `url`. Throws Busy,
  // web::TransportError, or Code::registry_unavailable.
  Answer send(const web::Url& url, web::Request request, const std::string& authorization) const;

  // Whether plain HTTP, and TLS with any certificate, will do.
  bool is_lax(const std::string& host) const;

  const Context& context() const { return context_; }
  const std::string& registry() const { return registry_; }

 private:
  Answer send_once(const web::Url& url, web::Request request) const;

  const Context& context_;
  std::string registry_;
};

}  // namespace dsec::oci
