#include "base/error.h"

#include <array>
#include <new>
#include <system_error>

namespace dsec {
namespace {

struct Meaning {
  Code code;
  std::string_view name;
  Fault fault;
  bool retryable;
};

constexpr auto kMeanings = std::to_array<Meaning>({
    {Code::internal, "internal", Fault::platform, true},
    {Code::unavailable, "unavailable", Fault::platform, true},
    {Code::overloaded, "overloaded", Fault::platform, true},
    {Code::deadline_exceeded, "deadline_exceeded", Fault::platform, true},
    {Code::disk_full, "disk_full", Fault::platform, true},
    {Code::host_out_of_memory, "host_out_of_memory", Fault::platform, true},
    {Code::missing_feature, "missing_feature", Fault::platform, false},
    {Code::unreadable_data, "unreadable_data", Fault::platform, false},
    {Code::sandbox_lost, "sandbox_lost", Fault::platform, true},
    {Code::invalid_argument, "invalid_argument", Fault::request, false},
    {Code::unsupported, "unsupported", Fault::request, false},
    {Code::limit_exceeded, "limit_exceeded", Fault::request, false},
    {Code::route_not_found, "route_not_found", Fault::request, false},
    {Code::method_not_allowed, "method_not_allowed", Fault::request, false},
    {Code::image_not_found, "image_not_found", Fault::request, false},
    {Code::invalid_archive, "invalid_archive", Fault::request, false},
    {Code::invalid_image, "invalid_image", Fault::request, false},
    {Code::sandbox_not_found, "sandbox_not_found", Fault::request, false},
    {Code::sandbox_stopped, "sandbox_stopped", Fault::request, false},
    {Code::unknown_user, "unknown_user", Fault::request, false},
    {Code::bad_workdir, "bad_workdir", Fault::request, false},
    {Code::no_shell, "no_shell", Fault::request, false},
    {Code::command_not_found, "command_not_found", Fault::request, false},
    {Code::command_not_executable, "command_not_executable", Fault::request, false},
    {Code::file_error, "file_error", Fault::request, false},
    {Code::sandbox_interfered, "sandbox_interfered", Fault::sandbox, false},
    {Code::unauthenticated, "unauthenticated", Fault::request, false},
    {Code::process_not_found, "process_not_found", Fault::request, false},
    {Code::process_exists, "process_exists", Fault::request, false},
    {Code::output_lost, "output_lost", Fault::platform, true},
    {Code::shell_ended, "shell_ended", Fault::sandbox, false},
    {Code::stdin_closed, "stdin_closed", Fault::sandbox, false},
    {Code::port_closed, "port_closed", Fault::sandbox, false},
    {Code::bad_response, "bad_response", Fault::sandbox, false},
    {Code::response_timed_out, "response_timed_out", Fault::sandbox, false},
    {Code::store_unavailable, "store_unavailable", Fault::platform, true},
    {Code::registry_unavailable, "registry_unavailable", Fault::platform, true},
    {Code::digest_mismatch, "digest_mismatch", Fault::platform, true},
    {Code::registry_denied, "registry_denied", Fault::request, false},
    {Code::network_unavailable, "network_unavailable", Fault::platform, true},
    {Code::invalid_dockerfile, "invalid_dockerfile", Fault::request, false},
    {Code::build_failed, "build_failed", Fault::request, false},
    {Code::sandbox_crashed, "sandbox_crashed", Fault::sandbox, false},
    {Code::boot_failed, "boot_failed", Fault::request, false},
    {Code::permission_denied, "permission_denied", Fault::request, false},
    {Code::quota_exceeded, "quota_exceeded", Fault::request, false},
    {Code::not_found, "not_found", Fault::request, false},
    {Code::already_exists, "already_exists", Fault::request, false},
    {Code::project_not_empty, "project_not_empty", Fault::request, false},
    {Code::result_dropped, "result_dropped", Fault::platform, false},
    {Code::outcome_unknown, "outcome_unknown", Fault::platform, false},
    {Code::lease_lost, "lease_lost", Fault::request, false},
    {Code::worker_failed, "worker_failed", Fault::request, false},
    {Code::model_failed, "model_failed", Fault::request, false},
    {Code::preempted, "preempted", Fault::platform, true},
});

static_assert([] {
  for (size_t i = 0; i < kMeanings.size(); ++i) {
    if (static_cast<size_t>(kMeanings[i].code) != i) return false;
  }
  return true;
}());

constexpr auto kFaultNames = std::to_array<std::string_view>({"platform", "request", "sandbox"});

const Meaning& meaning_of(Code code) { return kMeanings.at(static_cast<size_t>(code)); }

std::string with_reason(std::string_view what, int os_error) {
  return std::string(what) + ": " + std::generic_category().message(os_error);
}

}  // namespace

std::string_view name_of(Code code) { return meaning_of(code).name; }

std::string_view name_of(Fault fault) { return kFaultNames.at(static_cast<size_t>(fault)); }

std::optional<Code> code_named(std::string_view name) {
  for (const Meaning& meaning : kMeanings) {
    if (meaning.name == name) return meaning.code;
  }
  return std::nullopt;
}

std::optional<Fault> fault_named(std::string_view name) {
  for (size_t i = 0; i < kFaultNames.size(); ++i) {
    if (kFaultNames[i] == name) return static_cast<Fault>(i);
  }
  return std::nullopt;
}

Error::Error(Code code, std::string message, int os_error)
    : code_(code), fault_(meaning_of(code).fault), os_error_(os_error), message_(std::move(message)) {}

bool Error::retryable() const { return fault_ == Fault::platform && meaning_of(code_).retryable; }

Error Error::with_screenshot(std::string png) const {
  Error copy = *this;
  copy.screenshot_ = std::make_shared<const std::string>(std::move(png));
  return copy;
}

Error Error::blamed_on(Fault fault) const {
  Error copy = *this;
  copy.fault_ = fault;
  return copy;
}

Error Error::within(std::string_view context) const {
  Error copy = *this;
  copy.message_ = std::string(context) + ": " + message_;
  return copy;
}

Error system_error(std::string_view what, int os_error) {
  Code code = Code::internal;
  if (os_error == ENOSPC || os_error == EDQUOT) code = Code::disk_full;
  if (os_error == ENOSYS) code = Code::missing_feature;
  if (os_error == EMFILE || os_error == ENFILE || os_error == ENOMEM || os_error == EAGAIN) {
    code = Code::overloaded;
  }
  return {code, with_reason(what, os_error), os_error};
}

Error file_error(std::string_view what, int os_error) {
  return {Code::file_error, with_reason(what, os_error), os_error};
}

Error current_error() {
  try {
    throw;
  } catch (const Error& error) {
    return error;
  } catch (const std::bad_alloc&) {
    return system_error("allocate memory", ENOMEM);
  } catch (const std::exception& error) {
    return {Code::internal, error.what()};
  }
}

}  // namespace dsec
