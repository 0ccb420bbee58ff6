#include "api/health.h"

#include "api/mismatch.h"
#include "api/run_id.h"

namespace dsec::api {

bool asks_for_health(const http::Request& request) {
  return request.path.size() == 1 && request.path[0] == "healthz";
}

async::Task<> tell_health(const http::Request& request, Reply& reply) {
  if (request.method != "GET" && request.method != "HEAD") throw no_route(request, {"GET", "HEAD"});
  require_known_query(request, "");
  static const std::string text =
      R"({"status":"ok","version":")" DSEC_VERSION R"(","run":")" + run_id() + "\"}";
  return reply.json(200, text);
}

}  // namespace dsec::api
