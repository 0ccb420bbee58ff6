#pragma once

#include <cerrno>
#include <exception>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace dsec {

// Whose doing an error is. A trainer retries, fixes its caller, or scores the rollout on this.
enum class Fault { platform, request, sandbox };

// The names of these are public and never change. docs/errors.md says what each means.
enum class Code {
  internal,
  unavailable,
  overloaded,
  deadline_exceeded,
  disk_full,
  host_out_of_memory,
  missing_feature,
  unreadable_data,
  sandbox_lost,
  invalid_argument,
  unsupported,
  limit_exceeded,
  route_not_found,
  method_not_allowed,
  image_not_found,
  invalid_archive,
  invalid_image,
  sandbox_not_found,
  sandbox_stopped,
  unknown_user,
  bad_workdir,
  no_shell,
  command_not_found,
  command_not_executable,
  file_error,
  sandbox_interfered,
  unauthenticated,
  process_not_found,
  process_exists,
  output_lost,
  shell_ended,
  stdin_closed,
  port_closed,
  bad_response,
  response_timed_out,
  store_unavailable,
  registry_unavailable,
  digest_mismatch,
  registry_denied,
  network_unavailable,
  invalid_dockerfile,
  build_failed,
  sandbox_crashed,
  boot_failed,
  permission_denied,
  quota_exceeded,
  not_found,
  already_exists,
  project_not_empty,
  result_dropped,
  outcome_unknown,
  lease_lost,
  worker_failed,
  model_failed,
  preempted,
};

std::string_view name_of(Code code);
std::string_view name_of(Fault fault);
std::optional<Code> code_named(std::string_view name);
std::optional<Fault> fault_named(std::string_view name);

// The one exception type of the project.
class Error : public std::exception {
 public:
  Error(Code code, std::string message, int os_error = 0);

  const char* what() const noexcept override { return message_.c_str(); }
  Code code() const { return code_; }
  Fault fault() const { return fault_; }
  bool retryable() const;
  int os_error() const { return os_error_; }                           // An errno, or 0.
  const std::string* screenshot() const { return screenshot_.get(); }  // A PNG, or null.

  Error with_screenshot(std::string png) const;
  Error blamed_on(Fault fault) const;
  Error within(std::string_view context) const;  // "context: message"

 private:
  Code code_;
  Fault fault_;
  int os_error_;
  std::string message_;
  std::shared_ptr<const std::string> screenshot_;
};

// A failed system call on the host, as "what: reason". A full disk, a call that the kernel lacks, and
// exhausted descriptors, memory or processes get their own codes; the rest is Code::internal.
Error system_error(std::string_view what, int os_error = errno);

// A failed system call on a path that the caller chose: Code::file_error, as "what: reason".
Error file_error(std::string_view what, int os_error = errno);

// The exception being handled, as an Error.
Error current_error();

// Passes a system call's result through, or throws system_error(what) when it is negative.
template <typename Result>
Result check(Result result, std::string_view what) {
  if (result < 0) throw system_error(what);
  return result;
}

}  // namespace dsec
