// The part of messages.h that reads requests.

#include "api/messages.h"

namespace dsec::api {

node::Creation parse_sandbox_request(std::string_view text) {
  Fields fields(text);
  node::Creation request;
  node::SandboxSpec& spec = request.spec;
  fields.take("backend", spec.backend);
  fields.take("container_image", spec.container_image);
  if (spec.backend == "fullvm") {
    fields.take("disk_image", spec.container_image);
    backend::ComputerSpec::visit_fields(spec.computer.emplace(),
                                        [&](const char* name, auto& field) { fields.take(name, field); });
    request.timeout += 2 * spec.computer->boot_timeout;
  }
  fields.take("workspace", spec.workspace);
  fields.take("toolkits", spec.toolkits);
  fields.take("memory_limit_mb", spec.memory_limit_mb);
  fields.take("cpu_cores_limit", spec.cpu_cores_limit);
  fields.take("disk_limit_mb", spec.disk_limit_mb);
  fields.take("pids_limit", spec.pids_limit);
  fields.take("init_user", spec.init_user);
  fields.take("env", spec.env);
  fields.take("workdir", spec.workdir);
  fields.take("ttl_running_stop", spec.ttl_running_stop);
  fields.take("job", spec.job);
  fields.take("labels", spec.labels);
  fields.take("qos", spec.qos);
  fields.take("key", request.key);
  fields.take("timeout", request.timeout);
  fields.take("network_rules", spec.network_rules);
  fields.take("protected_paths", spec.protected_paths);
  fields.take("hide_protected_paths", spec.hide_protected_paths);
  fields.take("gpu", spec.gpu);
  fields.take("movable", spec.movable);
  fields.take("node_labels", spec.node_labels);
  fields.take("nested_namespaces", spec.nested_namespaces);
  fields.take("stops_with_main", spec.stops_with_main);
  fields.take("output_grace", spec.output_grace);
  fields.take("notes", request.course.notes);
  request.course.deadline = take_deadline(fields);
  fields.require_no_others();
  return request;
}

void take_command_fields(Fields& fields, node::CommandSpec& command) {
  fields.take("command", command.command);
  fields.take("argv", command.argv);
  fields.take("timeout", command.timeout);
  fields.take("env", command.env);
  fields.take("cwd", command.cwd);
  fields.take("user", command.user);
  fields.take("max_output", command.max_output);
}

void take_streams(Fields& fields, node::CommandSpec& spawned) {
  bool has_terminal = false;
  node::TerminalSize size;
  fields.take("tty", has_terminal);
  fields.take("rows", size.rows);
  fields.take("columns", size.columns);
  fields.take("open_stdin", spawned.keeps_stdin);
  if (has_terminal) spawned.terminal = size;
}

std::optional<node::Deadline> take_deadline(Fields& fields) {
  std::optional<double> lifetime;
  std::string action = "stop";
  fields.take("lifetime", lifetime);
  fields.take("at_deadline", action);
  const node::Deadline deadline = node::deadline_after(lifetime.value_or(0), action);
  return lifetime ? std::optional(deadline) : std::nullopt;
}

reward::VerifySpec parse_verification(std::string_view text, std::optional<std::string>& tests) {
  Fields fields(text);
  reward::VerifySpec spec;
  node::CommandSpec& command = spec.command;
  take_command_fields(fields, command);
  fields.take("tests", tests);
  fields.take("keep", spec.keep);
  fields.take("network_rules", spec.network_rules);
  fields.take("steering", spec.steering);
  fields.take("drop_steering", spec.drop_steering);
  fields.take("fetch", spec.fetch);
  fields.take("max_files", spec.max_files);
  fields.take("max_size", spec.max_size);
  fields.require_no_others();
  command.max_output = command.max_output.value_or(kMaxCollectedBytes);
  if (command.max_output <= kMaxCollectedBytes) return spec;
  throw Error(Code::invalid_argument, "max_output is at most 16777216 here");
}

}  // namespace dsec::api
