#include "cli/flags.h"

#include <algorithm>

#include "base/error.h"
#include "cli/detach_keys.h"
#include "cli/requests.h"

namespace dsec::cli {
namespace {

// Of a word that holds flags, such as "--user" or "-itu".
bool takes_next_word(const std::string& word, const CLI::App& app) {
  const auto takes_value = [&app](const std::string& flag) {
    const CLI::Option* const option = app.get_option_no_throw(flag);
    return option != nullptr && option->get_items_expected_max() > 0;
  };
  if (word.starts_with("--")) return takes_value(word);
  const auto first =
      std::find_if(word.begin() + 1, word.end(), [&](char name) { return takes_value({'-', name}); });
  return first == word.end() - 1;
}

void add_full_vm_flags(CLI::App& app, FullVmOptions& vm) {
  add_text(app, "--firmware", "NAME", vm.firmware, "A full VM's: bios or uefi");
  add_text(app, "--disk-bus", "NAME", vm.disk_bus, "A full VM's: virtio or sata");
  add_text(app, "--network-card", "NAME", vm.network_card, "A full VM's: virtio or e1000");
  add_text(app, "--display", "NAME", vm.display, "A full VM's: virtio, virtio_2d, virtio_3d or vga");
  add_number(app, "--screen-width", "PIXELS", vm.screen_width, "Of a full VM (default 1280)");
  add_number(app, "--screen-height", "PIXELS", vm.screen_height, "Of a full VM (default 800)");
  app.add_flag_callback(
         "--agent", [&vm] { vm.agent = true; }, "Its disk has the agent, though it was packed without")
      ->excludes(app.add_flag_callback("--no-agent", [&vm] { vm.agent = false; }, "Its disk has no agent"));
  app.add_flag("--cold-boot", vm.cold_boot, "Boot a snapshot's disk");
  app.add_flag("--no-wait", vm.no_wait, "Return while it is still booting");
  add_number(app, "--boot-timeout", "SECONDS", vm.boot_timeout, "Give up on its boot after this");
}

}  // namespace

CLI::Option* add_text(CLI::App& app, const char* flag, const char* type, std::optional<std::string>& value,
                      const char* help) {
  const auto set = [&value](const CLI::results_t& words) {
    value = words.back();
    return true;
  };
  return app.add_option(flag, set, help)->type_name(type);
}

CLI::Option* add_size(CLI::App& app, const char* flag, std::optional<int64_t>& mebibytes, const char* help) {
  const auto set = [&mebibytes](const std::string& size) { mebibytes = parse_mebibytes(size); };
  return app.add_option_function<std::string>(flag, set, help)->type_name("SIZE");
}

void add_repeated(CLI::App& app, const char* flag, const char* type, Words& values, const char* help) {
  app.add_option(flag, values, help)->type_name(type)->allow_extra_args(false);
}

void add_list_flags(CLI::App& app, ListOptions& list) {
  app.add_flag("-q,--quiet", list.quiet, "Print only the first column")
      ->excludes(app.add_flag("--json", list.json, "Print a JSON array"));
}

void add_context_flags(CLI::App& app, Context& context) {
  add_text(app, "-u,--user", "USER[:GROUP]", context.user, "Who runs commands, by name or number");
  add_text(app, "-w,--workdir", "PATH", context.workdir, "Where commands start");
  add_repeated(app, "-e,--env", "KEY[=VALUE]", context.env, "Set a variable, or pass one on");
}

void add_network_flags(CLI::App& app, NetworkRules& rules) {
  add_repeated(app, "--allow", "RULE", rules.allowed, "Let it reach a mirror, service, domain, CIDR or '*'");
  add_repeated(app, "--deny", "RULE", rules.denied, "Keep it from one, whatever is allowed");
}

void add_image_flags(CLI::App& app, SandboxOptions& sandbox) {
  app.add_option("IMAGE", sandbox.image, "The base")->required();
  add_text(app, "--workspace", "IMAGE", sandbox.workspace, "Lay this over the base");
  add_repeated(app, "--toolkit", "IMAGE", sandbox.toolkits, "Lay these over the workspace, lowest first");
}

void add_limit_flags(CLI::App& app, SandboxOptions& sandbox) {
  add_size(app, "-m,--memory", sandbox.memory_mb, "Memory limit, such as 512m or 2g");
  add_size(app, "--disk-limit", sandbox.disk_mb, "Most that it may write, such as 10g");
  add_number(app, "--cpus", "CORES", sandbox.cpus, "CPU limit");
  add_text(app, "--qos", "CLASS", sandbox.qos, "Its claim on a busy CPU: best_effort or latency_sensitive");
  add_network_flags(app, sandbox.network);
}

void add_sandbox_flags(CLI::App& app, SandboxOptions& sandbox) {
  add_image_flags(app, sandbox);
  add_text(app, "--backend", "NAME", sandbox.backend, "The kind of sandbox: container, microvm or fullvm");
  add_number(app, "--pids-limit", "N", sandbox.pids_limit, "Most processes and threads");
  add_limit_flags(app, sandbox);
  add_repeated(app, "--protect", "PATH", sandbox.protected_paths, "Keep even root inside from changing this");
  add_text(app, "--gpu", "MODE", sandbox.gpu, "Give it a GPU: shared or exclusive");
  app.add_flag("--hide-protected", sandbox.hides_protected_paths, "Hide the protected paths altogether");
  add_context_flags(app, sandbox.context);
  add_text(app, "--job", "NAME", sandbox.job, "The job that it belongs to");
  add_repeated(app, "-l,--label", "KEY=VALUE", sandbox.labels, "Label it");
  add_repeated(app, "--node-label", "KEY=VALUE", sandbox.node_labels, "Only on a node with all these labels");
  app.add_flag("--movable", sandbox.is_movable, "Let a cluster move this container with its disk alone");
  add_number(app, "--ttl", "SECONDS", sandbox.ttl, "Stop it when it has been idle for this long");
  add_number(app, "--create-timeout", "SECONDS", sandbox.create_timeout, "Give up on creating it after this");
  add_full_vm_flags(app, sandbox.full_vm);
}

void add_command_flags(CLI::App& app, ExecOptions& exec) {
  app.add_flag("-i,--interactive", exec.interactive, "Pass stdin on even when it is a terminal");
  add_number(app, "--timeout", "SECONDS", exec.timeout, "Kill the command after this long");
  add_number(app, "--max-output", "BYTES", exec.max_output, "Drop stdout, and stderr, past this size");
  app.add_flag("-t,--tty", exec.tty, "Give the command a terminal")->excludes("--max-output");
  app.footer("The command comes last, as: [--] COMMAND [ARGUMENT]...");
}

void add_detach_keys(CLI::App& app, std::string& keys) {
  const auto set = [&keys](const CLI::results_t& words) {
    keys = parse_keys(words.back());
    return true;
  };
  app.preparse_callback([&keys](size_t) { keys = parse_keys("ctrl-p,ctrl-q"); });
  app.add_option("--detach-keys", set, "On a terminal, leave with these keys (ctrl-p,ctrl-q)")
      ->type_name("KEYS");
}

Words take_command(Words& words, const CLI::App& app) {
  bool has_subject = false;
  for (auto word = words.begin() + 1; word != words.end(); ++word) {
    const bool is_flag = word->starts_with('-') && *word != "--";
    if (is_flag) {
      if (takes_next_word(*word, app) && word + 1 != words.end()) ++word;
    } else if (*word == "--" || std::exchange(has_subject, true)) {
      Words command(*word == "--" ? word + 1 : word, words.end());
      words.erase(word, words.end());
      return command;
    }
  }
  return {};
}

}  // namespace dsec::cli
