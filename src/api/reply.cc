#include "api/reply.h"

#include <array>
#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>

#include "api/messages.h"
#include "codec/base64.h"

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
    case Code::lease_lost:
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

Reply::Copy::Copy(Reply& reply, journal::Outcome& outcome, uint64_t most_bytes, Excess excess)
    : reply_(reply), outcome_(outcome), most_bytes_(most_bytes), excess_(excess) {
  reply.copies_.push_back(this);
}

void Reply::copy(journal::Bytes journal::Outcome::* part, std::string_view bytes) {
  for (const Copy* const each : copies_) {
    journal::Bytes& kept = each->outcome_.*part;
    // A result may have as many bytes in base64, as a grading's files.
    kept.add(bytes, each->most_bytes_ * (part == &journal::Outcome::result ? 2 : 1));
    if (!kept.is_whole() && each->excess_ == Copy::Excess::is_refused)
      throw Error(Code::result_dropped, "an operation with a key gives at most 32 MiB")
          .blamed_on(Fault::request);
  }
}

Task<> Reply::end_copies(int status) {
  for (const Copy* const each : copies_) {
    each->outcome_.status = status;
    if (each->before_end) co_await each->before_end();
  }
}

Task<> Reply::json(int status, std::string body) {
  copy(&journal::Outcome::result, body);
  co_await end_copies(status);
  body += '\n';
  co_await exchange_.respond(status, "application/json", body);
}

Task<> Reply::no_content() {
  co_await end_copies(204);
  co_await exchange_.respond(204, {}, {});
}

Task<> Reply::bytes(std::string_view content_type, std::string_view body) {
  copy(&journal::Outcome::output, body);
  co_await end_copies(200);
  co_await exchange_.respond(200, content_type, body);
}

Task<> Reply::collected(const boost::json::object& object, std::string_view output,
                        std::string_view error_output) {
  copy(&journal::Outcome::result, boost::json::serialize(object));
  copy(&journal::Outcome::output, output);
  copy(&journal::Outcome::error_output, error_output);
  co_await end_copies(200);
  boost::json::object whole = object;
  whole["stdout"] = codec::to_base64(output);
  whole["stderr"] = codec::to_base64(error_output);
  const std::string body = boost::json::serialize(whole) + '\n';
  co_await exchange_.respond(200, kCollectedType, body);
}

Task<> Reply::repeat(const journal::Outcome& outcome, std::string_view content_type) {
  const std::string& result = outcome.result.kept;
  if (outcome.status == 204) co_return co_await no_content();
  if (content_type.empty()) co_return co_await json(outcome.status, result);
  if (content_type == kCollectedType) {
    const boost::json::object object = boost::json::parse(result).as_object();
    co_return co_await collected(object, outcome.output.kept, outcome.error_output.kept);
  }
  if (content_type != kFramesType) co_return co_await bytes(content_type, outcome.output.kept);
  stream_as(kFramesType);
  co_await preface(outcome.preface.kept);
  co_await data_.write(outcome.output.kept);
  co_await error_output_.write(outcome.error_output.kept);
  co_await finish(result);
}

Task<> Reply::send(Kind kind, std::string_view bytes) {
  using journal::Outcome;
  if (kind == Kind::data || kind == Kind::error_output) {
    copy(kind == Kind::data ? &Outcome::output : &Outcome::error_output, bytes);
  } else if (kind != Kind::error) {
    copy(kind == Kind::preface ? &Outcome::preface : &Outcome::result, bytes);
  }
  if (kind == Kind::ending) co_await end_copies(200);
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
