#include "cli/client.h"

#include <algorithm>
#include <array>
#include <boost/algorithm/string/trim.hpp>
#include <boost/endian/conversion.hpp>
#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>
#include <boost/json/value_to.hpp>
#include <boost/url/encode.hpp>
#include <boost/url/rfc/unreserved_chars.hpp>
#include <cstdlib>

#include "base/base64.h"
#include "base/error.h"
#include "base/text.h"
#include "base/units.h"

namespace dsec::cli {
namespace {

namespace json = boost::json;

constexpr std::string_view kDefaultEndpoint = "unix:///run/dsec/dsec.sock";
constexpr size_t kLargestAnswer = 256 * kMiB;
constexpr size_t kLargestFrame = kMiB;

enum FrameKind : char { kData = 1, kStderr = 2, kEnd = 3, kError = 4, kPreface = 5 };

std::string variable(const char* name) {
  const char* const value = std::getenv(name);
  return value == nullptr ? "" : boost::trim_copy(std::string(value));
}

std::string read_body(Exchange& exchange) {
  std::string body;
  std::array<char, 16 * kKiB> buffer;
  while (const size_t count = exchange.read_some(buffer)) {
    body.append(buffer.data(), count);
    if (body.size() > kLargestAnswer) throw Error(Code::limit_exceeded, "the node's answer is over 256 MiB");
  }
  return body;
}

NotANode not_from_a_node(std::string_view text) {
  return NotANode("the answer is not that of a dsec node, so check DSEC_ENDPOINT: " + quote(text));
}

json::value parse_answer(std::string_view text) {
  boost::system::error_code failure;
  json::value answer = json::parse(text, failure);
  if (failure || !answer.is_object()) throw not_from_a_node(text);
  return answer;
}

Error parse_error(std::string_view text) {
  const json::object error = parse_answer(text).as_object();
  if (!error.contains("code") || !error.contains("message")) throw not_from_a_node(text);
  const auto name = json::value_to<std::string>(error.at("code"));
  const auto message = json::value_to<std::string>(error.at("message"));
  const int os_error = error.contains("errno") ? json::value_to<int>(error.at("errno")) : 0;
  // A newer node may have codes that this program lacks.
  const std::optional<Code> code = code_named(name);
  const Error told =
      code ? Error(*code, message, os_error) : Error(Code::internal, name + ": " + message, os_error);
  const json::value* const screenshot = error.if_contains("screenshot");
  return screenshot != nullptr ? told.with_screenshot(from_base64(screenshot->as_string()).value_or(""))
                               : told;
}

void add_common_headers(Request& request, const Endpoint& endpoint) {
  request.headers.emplace_back("Host", endpoint.authority);
  request.headers.emplace_back("User-Agent", "dsec/" DSEC_VERSION);
}

void ask_gateway_health(const Endpoint& endpoint) {
  Request request{.method = "GET", .target = "/healthz", .patience = kGatewayPatience};
  add_common_headers(request, endpoint);
  Exchange exchange(connect_to(endpoint), std::move(request));
  if (exchange.status() != 200) throw parse_error(read_body(exchange));
  read_json(exchange);
}

std::pair<const Endpoint*, Fd> connect_to_any(Endpoints& endpoints, const Request& request) {
  try {
    for (size_t others = endpoints.size() - 1;; --others) {
      const Endpoint& endpoint = endpoints.choose();
      try {
        return {&endpoint, connect_to(endpoint, request.breaks_on_stall, request.tls_cut)};
      } catch (const Error&) {
        endpoints.leave(endpoint);
        if (others == 0) throw;
      }
    }
  } catch (const Error& error) {
    throw NeverSent(error);
  }
}

}  // namespace

std::string escape(std::string_view text) { return boost::urls::encode(text, boost::urls::unreserved_chars); }

std::string image_target(std::string_view reference) {
  if (reference.empty()) throw Error(Code::invalid_argument, "the image's name is empty");
  return "/v1/images/" + escape(reference);
}

std::string job_target(std::string_view job) {
  if (job.empty()) throw Error(Code::invalid_argument, "the job's name is empty");
  return "/v1/jobs/" + escape(job);
}

std::string sandbox_target(std::string_view id) {
  if (id.empty()) throw Error(Code::invalid_argument, "the sandbox's id is empty");
  return "/v1/sandboxes/" + escape(id);
}

std::string process_target(std::string_view id, std::string_view process) {
  if (process.empty()) throw Error(Code::invalid_argument, "the process's id is empty");
  return sandbox_target(id) + "/processes/" + escape(process);
}

Client::Client(std::vector<Endpoint> endpoints, std::string_view token, std::string_view project)
    : endpoints_(std::make_shared<Endpoints>(std::move(endpoints), ask_gateway_health)),
      token_(token),
      project_(project) {
  const auto require_fit_for_header = [](const std::string& name, std::string_view value) {
    if (std::ranges::all_of(value, [](char character) { return character > ' ' && character <= '~'; }))
      return;
    throw Error(Code::invalid_argument, name + " holds a space, or something that is not printable ASCII");
  };
  require_fit_for_header("DSEC_TOKEN", token);
  require_fit_for_header("DSEC_PROJECT", project);
}

Client Client::from_environment() {
  const std::string url = variable("DSEC_ENDPOINT");
  std::vector<Endpoint> endpoints = parse_endpoints(url.empty() ? kDefaultEndpoint : url);
  for (Endpoint& endpoint : endpoints) endpoint.ca_file = variable("DSEC_CA_FILE");
  return {std::move(endpoints), variable("DSEC_TOKEN"), variable("DSEC_PROJECT")};
}

json::value Client::call(std::string method, std::string target, const json::value& body) const {
  Request request{.method = std::move(method), .target = std::move(target)};
  if (!body.is_null()) {
    request.headers.emplace_back("Content-Type", "application/json");
    request.body = json::serialize(body);
  }
  Exchange exchange = open(std::move(request));
  return exchange.status() == 204 ? json::value() : read_json(exchange);
}

Exchange Client::open(Request request) const {
  auto [endpoint, socket] = connect_to_any(*endpoints_, request);
  add_common_headers(request, *endpoint);
  if (!token_.empty()) request.headers.emplace_back("Authorization", "Bearer " + token_);
  if (!project_.empty()) request.headers.emplace_back("Dsec-Project", project_);
  if (endpoint->has_peers)
    request.on_silence = [all = endpoints_, at = endpoint] { all->check_silence(*at); };
  // Any program may take a plain TCP connection. One of several has told of its health.
  if (endpoint->is_local() || endpoint->has_tls || endpoint->has_peers) *knows_node_ = true;
  Exchange exchange(std::move(socket), std::move(request));
  if (exchange.status() / 100 != 2 && exchange.status() != 101) {
    const Error refusal = parse_error(read_body(exchange));
    if (refusal.code() == Code::unavailable && exchange.has_header("Retry-After"))
      throw NodeAway(refusal, exchange.has_header("Dsec-Unbegun"));
    throw Error(refusal);
  }
  *knows_node_ = true;
  return exchange;
}

json::value read_json(Exchange& exchange) { return parse_answer(read_body(exchange)); }

std::optional<FrameReader::Frame> FrameReader::next() {
  while (!ending_) {
    const auto [kind, payload] = read_frame();
    if (kind == kPreface) throw not_from_a_node(payload);
    if (kind == kEnd) {
      ending_ = parse_answer(payload);
    } else if (!payload.empty()) {
      return Frame{.is_stderr = kind == kStderr, .data = payload};
    }
  }
  return std::nullopt;
}

json::value FrameReader::read_preface() {
  const auto [kind, payload] = read_frame();
  if (kind != kPreface) throw not_from_a_node(payload);
  return parse_answer(payload);
}

std::pair<char, std::string_view> FrameReader::read_frame() {
  const std::string_view header = read_exactly(5);
  const char kind = header[0];
  const size_t size = boost::endian::load_big_u32(reinterpret_cast<const unsigned char*>(&header[1]));
  if (kind < kData || kind > kPreface || size > kLargestFrame) throw not_from_a_node(header);
  const std::string_view payload = read_exactly(size);
  if (kind == kError) throw parse_error(payload);
  return {kind, payload};
}

std::string_view FrameReader::read_exactly(size_t size) {
  if (buffer_.size() < size) buffer_.resize(size);
  for (std::span<char> left(buffer_.data(), size); !left.empty();) {
    const size_t count = exchange_.read_some(left);
    if (count == 0) throw Error(Code::unavailable, "the node's stream was cut off");
    left = left.subspan(count);
  }
  return {buffer_.data(), size};
}

}  // namespace dsec::cli
