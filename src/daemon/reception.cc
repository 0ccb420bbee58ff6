#include "daemon/reception.h"

#include <boost/asio/ip/host_name.hpp>

#include "base/files.h"
#include "digest/sha256.h"
#include "e2b/service.h"

namespace dsec::daemon {

Reception::Reception(foreign::Native native, const Config& config)
    : native_(std::move(native)),
      docker_(native_, config.docker),
      e2b_(e2b::make_service(native_, config.e2b)),
      console_(sibling_program("console")) {}

void Reception::open(std::string_view place) {
  docker_.open(sha256_hex(boost::asio::ip::host_name().append(" ").append(place)).substr(0, 16));
}

async::Task<> Reception::handle(http::Exchange& exchange) {
  try {
    if (WebConsole::claims(exchange)) return console_.serve(exchange);
    if (docker_.claims(exchange.request())) return docker_.serve(exchange);
    if (e2b_->claims(exchange.request())) return e2b_->serve(exchange);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): it is in no protocol, and dsec's own says why.
  }
  return native_.handle(exchange);
}

}  // namespace dsec::daemon
