#include "api/reply.h"

#include <array>

#include "api/messages.h"

namespace dsec::api {
namespace {

using async::Task;

int status_of(const Error& error) {
  if (error.fault() == Fault::sandbox) return 409;
  switch (error.code()) {
    case Code::unauthenticated:
      return 401;
    case Code::registry_denied:
    case Code::permission_denied:
      return 403;
    case Code::not_found:
    case Code::process_not_found:
    case Code::route_not_found:
    case Code::image_not_found:
    case Code::sandbox_not_found:
      return 404;
    case Code::file_error:
      return error.os_error() == ENOENT ? 404 : 400;
    case Code::method_not_allowed:
      return 405;
    case Code::already_exists:
    case Code::project_not_empty:
    case Code::process_exists:
    case Code::sandbox_stopped:
      return 409;
    case Code::build_failed:
    case Code::boot_failed:
      return 422;
    case Code::limit_exceeded:
      return 413;
    case Code::quota_exceeded:
      return 429;
    case Code::unavailable:
    case Code::overloaded:
    case Code::store_unavailable:
    case Code::network_unavailable:
    case Code::host_out_of_memory:
      return 503;
    case Code::registry_unavailable:
    case Code::digest_mismatch:
      return 502;
    case Code::deadline_exceeded:
      return 504;
    case Code::disk_full:
      return 507;
    default:
      return error.fault() == Fault::request ? 400 : 500;
  }
}

}  // namespace

Task<> Reply::json(int status, std::string body) {
  body += '\n';
  co_await exchange_.respond(status, "application/json", body);
}

Task<> Reply::no_content() { return exchange_.respond(204, {}, {}); }

Task<> Reply::send(Kind kind, std::string_view bytes) {
  const bool is_last = kind == Kind::ending || kind == Kind::error;
  if (content_type_ != kFramesType) {
    co_return co_await exchange_.send_piece(content_type_, {}, is_last ? std::string_view() : bytes, is_last);
  }
  while (!bytes.empty()) {
    const size_t size = std::min(bytes.size(), kMaxFrameBytes);
    const std::array<char, 5> head{static_cast<char>(kind), static_cast<char>(size >> 24),
                                   static_cast<char>(size >> 16), static_cast<char>(size >> 8),
                                   static_cast<char>(size)};
    co_await exchange_.send_piece(content_type_, std::string_view(head.data(), head.size()),
                                  bytes.substr(0, size), is_last);
    bytes.remove_prefix(size);
  }
}

Task<> Reply::fail(const Error& error) {
  const std::string body = to_json(error);
  if (!exchange_.has_begun_response()) {
    co_await json(status_of(error), body);
  } else if (content_type_ == kFramesType) {
    co_await send(Kind::error, body);
  }
}

}  // namespace dsec::api
