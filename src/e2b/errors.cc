#include "e2b/errors.h"

#include <fmt/format.h>

#include "codec/json.h"
#include "foreign/requests.h"

namespace dsec::e2b {
namespace {

struct Verdict {
  int status;
  const char* rpc_code;
};

// A platform's fault is never `unavailable` or `deadline_exceeded`, which SDKs take for a command's timeout.
Verdict verdict_on(const Error& error, Speaker speaker) {
  if (error.fault() == Fault::platform && speaker == Speaker::api) return {error.retryable() ? 503 : 500, ""};
  if (error.fault() == Fault::platform) return {500, "internal"};
  if (is_gone(error)) return {speaker == Speaker::api ? 404 : 502, "unavailable"};
  switch (error.code()) {
    case Code::unauthenticated:
      return {401, "unauthenticated"};
    case Code::permission_denied:
      return {403, "permission_denied"};
    case Code::quota_exceeded:
      return {429, "resource_exhausted"};
    case Code::not_found:
    case Code::image_not_found:
    case Code::process_not_found:
      return {404, "not_found"};
    case Code::already_exists:
      return {409, "already_exists"};
    case Code::route_not_found:
      return {501, "unimplemented"};
    case Code::deadline_exceeded:
      return {504, "deadline_exceeded"};
    case Code::stdin_closed:
    case Code::sandbox_interfered:
      return {412, "failed_precondition"};
    case Code::file_error:
      if (error.os_error() == ENOENT) return {404, "not_found"};
      if (error.os_error() == EACCES || error.os_error() == EPERM || error.os_error() == EROFS)
        return {403, "permission_denied"};
      if (error.os_error() == ENOSPC || error.os_error() == EDQUOT) return {507, "failed_precondition"};
      [[fallthrough]];
    default:
      return {400, "invalid_argument"};
  }
}

// SDKs look for "was not found", their users for "end of life", and slime for "does not exist".
std::string wording_of(const Error& error) {
  if (error.fault() == Fault::platform) return foreign::message_of(error);
  if (error.code() == Code::image_not_found)
    return fmt::format("the template does not exist: {}", error.what());
  if (error.code() == Code::unauthenticated)
    return fmt::format("E2B_API_KEY must be a token of dsec: {}", error.what());
  if (!is_gone(error)) return error.what();
  return fmt::format(
      "a running sandbox was not found ({}). It is paused or does not exist, or the sandbox was killed or "
      "reached its end of life",
      error.what());
}

}  // namespace

bool is_gone(const Error& error) {
  return error.code() == Code::sandbox_not_found || error.code() == Code::sandbox_stopped ||
         error.code() == Code::sandbox_crashed;
}

Refusal refusal_for(const Error& error, Speaker speaker) {
  const Verdict verdict = verdict_on(error, speaker);
  Refusal refusal{verdict.status, {}};
  refusal.body["code"] = verdict.status;
  if (speaker == Speaker::envds_rpc) refusal.body["code"] = verdict.rpc_code;
  refusal.body["message"] = codec::as_text(wording_of(error));
  return refusal;
}

}  // namespace dsec::e2b
