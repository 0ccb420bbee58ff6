#pragma once

#include <csignal>

#include "docker/visit.h"

namespace dsec::docker {

inline constexpr const char* kNameLabel = "dsec.docker";
inline constexpr const char* kPublishingLabel = "dsec.docker.ports";
inline constexpr const char* kConfigNote = "docker";

struct PortBinding {
  uint16_t port = 0;  // Inside.
  std::string host_address;
  uint16_t host_port = 0;  // 0 for any.
};

json::array to_json(const std::vector<PortBinding>& bindings);
std::vector<PortBinding> bindings_from(const json::value& stored);

// What Docker knows of a container and a sandbox's record doesn't. It is stored, in kConfigNote.
struct Config {
  std::string image;  // As it was written.
  std::vector<std::string> entrypoint;
  std::vector<std::string> cmd;
  bool has_terminal = false;
  std::array<int64_t, 2> terminal_size{};  // Rows and columns, or zeros.
  bool opens_stdin = false;
  bool closes_stdin = false;  // When an attached client's ends.
  int stop_signal = SIGTERM;
  int64_t stop_timeout = 10;
  std::vector<PortBinding> ports;

  std::vector<std::string> argv() const;
};

std::string encode(const Config& config);

struct Container {
  json::object info;  // Its sandbox's, as docs/openapi.yaml has it.
  Config config;

  std::string sandbox() const { return text_at(info, "id"); }
  std::string id() const;
  std::string name() const { return text_at(info.at("labels"), kNameLabel); }
  json::object own_labels() const;
  std::string_view status() const;  // In Docker's words, and "removed".
  bool is_running() const { return status() == "running" || status() == "paused"; }
  bool removes_itself() const { return info.at("stops_with_main").as_bool(); }

  const json::object* main() const { return info.at("main").if_object(); }
  int64_t runs() const { return main() != nullptr ? main()->at("run").to_number<int64_t>() : 0; }
  int64_t current_run() const { return is_running() ? runs() : runs() + 1; }  // Or else the next.
  std::optional<Error> failure() const;  // Why its command didn't start, or has no result.
  int exit_code() const;

  void require_running() const;
  void require_unpaused() const;
};

std::string main_process(int64_t run);

// The id of a container or an exec holds that of its sandbox, and so needs no look-up.
inline constexpr size_t kOwnDigits = 40;
std::string id_in(const std::string& sandbox, std::string_view own_digits);
std::optional<std::string> sandbox_in(std::string_view id);
bool is_hex(std::string_view text);

// As Docker ends a command that it can't start.
int exit_code_for(const Error& failure);
std::string describe_start_failure(const Error& failure);

std::optional<Container> as_container(json::object info);  // Null for a sandbox that is none.

// Oldest first. With no name, all.
Task<std::vector<Container>> find_containers(foreign::Api& api, const std::string& name);

// By its name, its id or the beginning of that. The first throws for one that was lost.
Task<Container> find_container(Visit& visit, const std::string& reference);
Task<Container> find_container_or_remains(Visit& visit, const std::string& reference);

// `until` and the rest as in GET /v1/sandboxes/{id}/main.
Task<json::object> await_run(foreign::Api& api, const std::string& sandbox, const char* until, int64_t run,
                             std::optional<int64_t> timeout = {});

}  // namespace dsec::docker
