#include "cli/arguments.h"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>
#include <map>
#include <memory>

#include "base/error.h"
#include "base/text.h"
#include "cli/cluster_arguments.h"
#include "cli/flags.h"
#include "cli/job_arguments.h"
#include "cli/management_arguments.h"
#include "cli/top.h"

namespace dsec::cli {
namespace {

// Where every flag's value lands. A command reads only its own.
struct Values {
  std::string name;
  Words names;
  ImportOptions import;
  PullOptions pull;
  CollectOptions collect;
  ListOptions list;
  SandboxFilter filter;
  SandboxOptions sandbox;
  ExecOptions exec;
  AttachOptions attach;
  KillOptions kill;
  CopyOptions copy;
  ReplayOptions replay;
  ForkOptions fork;
  PackOptions pack;
  BuildOptions build;
  CheckOptions check;
  ExportOptions exporting;
  std::string ports;
  std::string path;
  InputOptions input;
};

int change(const Client& client, const Values& values, const std::string& how) {
  return values.filter.job ? change_job(client, *values.filter.job, how)
                           : change_sandboxes(client, values.names, how);
}

// Docker's commands that have another name here, or none.
void refuse_docker_command(const Words& words) {
  static const std::map<std::string, std::string> kAdvice{
      {"pull", "use `dsec image pull`"},
      {"build", "use `dsec image build`"},
      {"commit", "use `dsec pack`"},
      {"save", "use `dsec image export`"},
      {"image save", "use `dsec image export`"},
      {"push", "use `dsec image export IMAGE docker://REGISTRY/NAME`"},
      {"image push", "use `dsec image export IMAGE docker://REGISTRY/NAME`"},
      {"images", "use `dsec image ls`"},
      {"rmi", "use `dsec image rm`"},
      {"import", "use `dsec image import`"},
      {"load", "use `dsec image import`"},
      {"image load", "use `dsec image import`"},
      {"image prune", "use `dsec image gc`"},
      {"image tag", "import or pull it under the other name, which stores no layer twice"},
      {"logs", "use `dsec log` for a sandbox's operations, or `dsec attach` for a process's output"},
      {"unpause", "use `dsec resume`"},
      {"rm", "use `dsec stop`"}};
  if (words.empty()) return;
  const std::string command = words[0] == "image" && words.size() > 1 ? "image " + words[1] : words[0];
  if (const auto found = kAdvice.find(command); found != kAdvice.end()) {
    throw Error(Code::invalid_argument, "there is no `dsec " + command + "`; " + found->second);
  }
}

class Parser {
 public:
  Parser() {
    app_.set_version_flag("--version", "dsec " DSEC_VERSION);
    app_.footer(
        "DSEC_ENDPOINT says where the node is (default unix:///run/dsec/dsec.sock), DSEC_TOKEN who you are,\n"
        "DSEC_PROJECT which project to work in (default your token's), and DSEC_CA_FILE which\n"
        "certificates to trust for https. Several gateways of a cluster are parted by commas.");
    app_.require_subcommand(0, 1);
    // main() hands these four to the daemon's program; they are here for --help.
    app_.add_subcommand("serve", "Run a node on this machine");
    app_.add_subcommand("node", "Run a node of a cluster");
    app_.add_subcommand("gateway", "Run a gateway of a cluster");
    app_.add_subcommand("doctor", "Say what this host offers, and how to get the rest");
    CLI::App& image = *app_.add_subcommand("image", "Manage images")->require_subcommand(0, 1);
    add_image_commands(image);
    add_building_commands(image);
    add_running_commands();
    add_process_commands();
    add_managing_commands();
    add_branching_commands();
    add_log_commands();
    add_job_commands(app_, action_);
    add_screen_commands();
    add_network_commands(
        *app_.add_subcommand("network", "Manage what a sandbox may reach")->require_subcommand(0, 1));
    add_management_commands(app_, image, action_);
    add_cluster_commands(app_, action_);
    add_top_command(app_, action_);
  }

  Action parse(Words words) {
    refuse_docker_command(words);
    const std::string first = words.empty() ? "" : words.front();
    const bool runs_command = first == "run" || first == "exec";
    if (runs_command) values_->exec.argv = take_command(words, *app_.get_subcommand(first));
    // CLI11 would take the next word for its value.
    if (const auto bare = std::ranges::find(words, "--entrypoint="); bare != words.end()) {
      bare->clear();
      words.insert(bare, "--entrypoint");
    }
    shield_rollout_names(words);
    std::ranges::reverse(words);  // As CLI11 wants them.
    try {
      app_.parse(words);
      if (!action_) throw CLI::RequiredError("A command");
      if (first == "exec" && values_->exec.argv.empty()) throw CLI::RequiredError("COMMAND");
    } catch (const CLI::Success& request) {
      app_.exit(request);
    } catch (const CLI::ParseError& error) {
      const std::string command = app_.get_subcommands().empty() ? "dsec" : "dsec " + first;
      throw Error(Code::invalid_argument, error.what() + ("; see `" + command + " --help`"));
    }
    return action_;
  }

 private:
  CLI::App& add(CLI::App& parent, const char* name, const char* help,
                int (*run)(const Client&, const Values&)) {
    return *parent.add_subcommand(name, help)->callback([this, run] {
      action_ = [values = values_, run](const Client& client) { return run(client, *values); };
    });
  }

  void add_image_commands(CLI::App& image) {
    CLI::App& import =
        add(image, "import", "Make an image of a directory, a tar or a saved image, and print its digest",
            [](auto& client, auto& values) { return import_image(client, values.import); });
    import
        .add_option("SOURCE", values_->import.source,
                    "A directory, a tar, a `docker save` archive, an OCI layout, or -")
        ->required();
    import.add_option("NAME", values_->import.name, "NAME[:TAG]")->required();
    add_text(import, "--at", "PATH", values_->import.at, "Where it appears in a sandbox (default /)");
    add_text(import, "--owner", "UID[:GID]", values_->import.owner, "Own every file by these ids");
    import.add_flag("--disk", values_->import.is_disk, "SOURCE is a full VM's disk, as qcow2 or raw");

    CLI::App& pull = add(image, "pull", "Fetch images from their registries",
                         [](auto& client, auto& values) { return pull_images(client, values.pull); });
    pull.add_option("IMAGE", values_->pull.names, "[REGISTRY/]NAME[:TAG|@DIGEST]");
    add_text(pull, "-f,--file", "FILE", values_->pull.file,
             "Also those of this list, one a line; - is stdin");
    add_text(pull, "--platform", "OS/ARCH", values_->pull.platform,
             "Such as linux/arm64 (default the node's)");
    add_number(pull, "-j,--jobs", "N", values_->pull.jobs, "Pull this many at once (default 4)");
    pull.add_flag("--missing", values_->pull.missing,
                  "Skip names that the node has, without asking the registry");
    pull.add_flag("--force", values_->pull.force,
                  "Fetch and store every layer again, to repair a shared store")
        ->excludes("--missing");
    pull.add_flag("--json", values_->pull.json, "Print a JSON array at the end");

    CLI::App& collect =
        add(image, "gc", "Remove the layers that no image or sandbox uses, and builds' caches",
            [](auto& client, auto& values) { return collect_garbage(client, values.collect); });
    collect.add_flag("--dry-run", values_->collect.dry_run, "Only say how much that would free");
    collect.add_flag("--json", values_->collect.json, "Print a JSON object");

    add(image, "cache", "Show the counters of the node's cache", [](auto& client, auto& values) {
      return show_cache(client, values.list.json);
    }).add_flag("--json", values_->list.json, "Print a JSON object");

    add_list_flags(add(image, "ls", "List images",
                       [](auto& client, auto& values) { return list_images(client, values.list); }),
                   values_->list);

    add(image, "inspect", "Describe an image in JSON",
        [](auto& client, auto& values) { return inspect_image(client, values.name); })
        .add_option("IMAGE", values_->name, "NAME[:TAG] or a digest")
        ->required();

    add(image, "rm", "Remove images; sandboxes that use them go on",
        [](auto& client, auto& values) { return remove_images(client, values.names); })
        .add_option("IMAGE", values_->names, "NAME[:TAG]")
        ->required();
  }

  void add_building_commands(CLI::App& image) {
    BuildOptions& options = values_->build;
    CLI::App& build =
        add(image, "build", "Run a Dockerfile, and print the image's digest",
            [](auto& client, auto& values) { return build_image(client, values.build, values.sandbox); });
    build.add_option("CONTEXT", options.context, "A directory, a tar, or - for a tar on stdin")->required();
    add_repeated(build, "-t,--tag", "NAME[:TAG]", options.names, "Name the image");
    add_text(build, "-f,--file", "FILE", options.file,
             "The Dockerfile (default CONTEXT/Dockerfile); - is stdin");
    add_text(build, "--target", "STAGE", options.target, "Stop at this stage");
    add_repeated(build, "--build-arg", "KEY[=VALUE]", options.arguments, "Set an ARG, or pass a variable on");
    add_repeated(build, "--secret", "id=ID[,src=FILE|,env=KEY]", options.secrets, "Offer RUN a secret");
    add_repeated(build, "-l,--label", "KEY=VALUE", values_->sandbox.labels, "Label the image");
    build.add_flag("--no-cache", options.no_cache, "Run every step again");
    build.add_flag("--pull", options.pull, "Ask the registries for newer bases");
    add_limit_flags(build, values_->sandbox);
    add_number(build, "--step-timeout", "SECONDS", options.step_timeout, "Fail a RUN after this long");
    add_text(build, "--job", "NAME", values_->sandbox.job, "The job that its sandboxes belong to");
    build.add_flag("--dry-run", options.dry_run, "Only read the Dockerfile, and print its bases");
    build.add_flag("-q,--quiet", options.quiet, "Show only the output of a step that fails");

    CLI::App& check =
        add(image, "check", "Look for what gives an answer away; exit with 1 if there is any",
            [](auto& client, auto& values) { return check_image(client, values.sandbox, values.check); });
    add_image_flags(check, values_->sandbox);
    add_repeated(check, "--project", "PATH", values_->check.projects,
                 "The task's code (default every git checkout, and the WORKDIR)");
    add_repeated(check, "--ignore", "PATTERN", values_->check.ignore, "Pass over these paths");
    check.add_flag("--strict", values_->check.strict, "Exit with 1 for warnings too");
    check.add_flag("--json", values_->check.json, "Print a JSON object");

    CLI::App& exporting = add(
        image, "export", "Write an image as OCI has it, or push it",
        [](auto& client, auto& values) { return export_image(client, values.sandbox, values.exporting); });
    add_image_flags(exporting, values_->sandbox);
    exporting
        .add_option("DESTINATION", values_->exporting.destination,
                    "An archive's path, - for stdout, oci:DIRECTORY, or docker://REGISTRY/NAME[:TAG]")
        ->required();
    add_text(exporting, "-t,--tag", "NAME[:TAG]", values_->exporting.name,
             "Its name in an archive or layout");
  }

  void add_branching_commands() {
    CLI::App& fork =
        add(app_, "fork", "Start sandboxes from another's disk, and print their ids",
            [](auto& client, auto& values) { return fork_sandbox(client, values.name, values.fork); });
    fork.add_option("ID", values_->name, "The sandbox")->required();
    add_number(fork, "-n,--count", "N", values_->fork.count, "How many (default 1)");
    add_text(fork, "--job", "NAME", values_->fork.job, "Their job, in place of the sandbox's");
    add_repeated(fork, "-l,--label", "KEY=VALUE", values_->fork.labels,
                 "Label them, over the sandbox's labels");
    add_number(fork, "--create-timeout", "SECONDS", values_->fork.timeout,
               "Give up on creating them after this");

    CLI::App& pack =
        add(app_, "pack", "Make an image of a sandbox's disk, and print its digest",
            [](auto& client, auto& values) { return pack_sandbox(client, values.name, values.pack); });
    pack.add_option("ID", values_->name, "The sandbox")->required();
    pack.add_option("NAME", values_->pack.name, "NAME[:TAG]")->required();
    add_repeated(pack, "--exclude", "PATTERN", values_->pack.exclude, "Leave out the changes to these paths");
    add_repeated(pack, "--keep", "PATTERN", values_->pack.keep, "Keep these, though they look like residue");
    add_repeated(pack, "-e,--env", "KEY[=VALUE]", values_->pack.env, "Set a variable in the image");
    pack.add_flag("--no-memory", values_->pack.no_memory, "Of a full VM, save only the disk");
    pack.add_flag("--json", values_->pack.json, "Print a JSON object");
  }

  void add_log_commands() {
    add(app_, "log", "Print a sandbox's operations and their results, as JSON Lines",
        [](auto& client, auto& values) { return print_log(client, values.name); })
        .add_option("ID", values_->name, "The sandbox, which may have ended")
        ->required();

    ReplayOptions& options = values_->replay;
    CLI::App& replay = add(app_, "replay", "Do a log's operations again; exit with 1 if a result differs",
                           [](auto& client, auto& values) { return replay_log(client, values.replay); });
    replay.add_option("FILE", options.file, "What `dsec log` printed; - is stdin")->required();
    add_repeated(replay, "-e,--env", "KEY[=VALUE]", options.env,
                 "A variable of the new sandbox; a log has no values");
    replay.add_flag("--keep", options.keep, "Leave the new sandbox running");
    add_text(replay, "--sandbox", "ID", options.sandbox, "In this one, and not in a new one like the log's")
        ->excludes("--env", "--keep");
    replay.add_flag("--all", options.all, "Go on past the first difference, for up to 100");
    replay.add_flag("--json", options.json, "Print a JSON object");
  }

  void add_screen_commands() {
    const auto add_for_vm = [this](const char* name, const char* help, auto run) -> CLI::App& {
      CLI::App& command = add(app_, name, help, run);
      command.add_option("ID", values_->name, "The sandbox")->required();
      return command;
    };
    InputOptions& input = values_->input;
    add_for_vm("console", "Print the end of a VM's serial console",
               [](auto& client, auto& values) { return show_console(client, values.name); });
    add_for_vm("screenshot", "Save a full VM's screen",
               [](auto& client, auto& values) { return save_screenshot(client, values.name, values.path); })
        .add_option("FILE", values_->path, "For the PNG; - is stdout")
        ->required();
    add_for_vm(
        "type", "Type on a full VM's keyboard",
        [](auto& client, auto& values) { return give_input(client, values.name, "type", values.input); })
        .add_option("TEXT", input.text, "What a US keyboard has")
        ->required();
    add_for_vm(
        "press", "Press a key or a chord there",
        [](auto& client, auto& values) { return give_input(client, values.name, "press", values.input); })
        .add_option("KEYS", input.text, "Such as enter or ctrl+alt+t")
        ->required();
    CLI::App& click = add_for_vm("click", "Click on a full VM's screen", [](auto& client, auto& values) {
      return give_input(client, values.name, "click", values.input);
    });
    click.add_option("X", input.x, "Pixels from the left")->required();
    click.add_option("Y", input.y, "Pixels from the top")->required();
    add_text(click, "--button", "NAME", input.button, "left, middle or right");
    add_number(click, "-n,--count", "N", input.count, "2 for a double click");
  }

  void add_running_commands() {
    CLI::App& run =
        add(app_, "run", "Run a command in a new sandbox, then stop it",
            [](auto& client, auto& values) { return run_command(client, values.sandbox, values.exec); });
    add_sandbox_flags(run, values_->sandbox);
    add_command_flags(run, values_->exec);
    add_text(run, "--entrypoint", "PROGRAM", values_->exec.entrypoint,
             "In place of the image's ENTRYPOINT and CMD");
    run.footer(
        "The command comes last, as: [--] [COMMAND [ARGUMENT]...]. It follows the image's ENTRYPOINT,\nand "
        "is the image's CMD by default.");
    run.add_flag("--rm")->group("");  // Docker's word for what `run` always does.

    CLI::App& create = add(app_, "create", "Start a sandbox, and print its id",
                           [](auto& client, auto& values) { return create_sandbox(client, values.sandbox); });
    add_sandbox_flags(create, values_->sandbox);
    add_text(create, "--key", "KEY", values_->sandbox.key,
             "Start it once: the same key gives the same sandbox");

    CLI::App& exec = add(app_, "exec", "Run a command in a sandbox", [](auto& client, auto& values) {
      return exec_command(client, values.name, values.exec);
    });
    exec.add_option("ID", values_->name, "The sandbox")->required();
    add_context_flags(exec, values_->exec.context);
    add_command_flags(exec, values_->exec);
    exec.add_flag("-d,--detach", values_->exec.detach, "Leave it running, and print its process id")
        ->excludes("--max-output");
    add_text(exec, "--key", "KEY", values_->exec.key, "Run it once: the same key gives the same result")
        ->excludes("--tty");
    add_detach_keys(exec, values_->exec.detach_keys);
  }

  void add_process_commands() {
    CLI::App& shell =
        add(app_, "shell", "Open an interactive shell in a sandbox",
            [](auto& client, auto& values) { return open_shell(client, values.name, values.exec); });
    shell.add_option("ID", values_->name, "The sandbox")->required();
    add_context_flags(shell, values_->exec.context);
    add_detach_keys(shell, values_->exec.detach_keys);

    CLI::App& list =
        add(app_, "ps", "List the processes that clients started in a sandbox",
            [](auto& client, auto& values) { return list_processes(client, values.name, values.list); });
    list.add_option("ID", values_->name, "The sandbox")->required();
    add_list_flags(list, values_->list);

    CLI::App& attach =
        add(app_, "attach", "Join a process: follow its output, and pass stdin on",
            [](auto& client, auto& values) { return attach_process(client, values.name, values.attach); });
    attach.add_option("ID", values_->name, "The sandbox")->required();
    attach.add_option("PROCESS", values_->attach.process, "Its id, as `dsec ps` shows it")->required();
    add_number(attach, "--tail", "BYTES", values_->attach.tail, "Show at most this much earlier output");
    attach.add_flag("--close-stdin", values_->attach.close_stdin, "End its stdin when yours ends");
    add_detach_keys(attach, values_->attach.detach_keys);

    CLI::App& kill =
        add(app_, "kill", "Kill a process and all that it started, or signal it",
            [](auto& client, auto& values) { return kill_process(client, values.name, values.kill); });
    kill.add_option("ID", values_->name, "The sandbox")->required();
    kill.add_option("PROCESS", values_->kill.process, "Its id, as `dsec ps` shows it")->required();
    add_text(kill, "-s,--signal", "SIGNAL", values_->kill.signal,
             "Send this to its group, such as TERM or 15");

    CLI::App& forward =
        add(app_, "forward", "Pass a local port on to a server in a sandbox",
            [](auto& client, auto& values) { return forward_port(client, values.name, values.ports); });
    forward.add_option("ID", values_->name, "The sandbox")->required();
    forward.add_option("PORT", values_->ports, "[LOCAL:]PORT, where a LOCAL of 0 picks a free one")
        ->required();
  }

  void add_managing_commands() {
    CLI::App& copy = add(app_, "cp", "Copy files into or out of a sandbox",
                         [](auto& client, auto& values) { return copy_files(client, values.copy); });
    copy.add_option("SOURCE", values_->copy.source, "PATH, ID:PATH, or - for a tar on stdin")->required();
    copy.add_option("DESTINATION", values_->copy.destination, "PATH, ID:PATH, or - for a tar on stdout")
        ->required();
    add_text(copy, "-u,--user", "USER[:GROUP]", values_->copy.user, "Who reads or writes in the sandbox");

    CLI::App& list = add(app_, "ls", "List sandboxes", [](auto& client, auto& values) {
      return list_sandboxes(client, values.filter, values.list);
    });
    list.add_flag("-a,--all", values_->filter.all, "Also those that ended lately");
    add_text(list, "--job", "NAME", values_->filter.job, "Only those of this job");
    add_repeated(list, "-l,--label", "KEY=VALUE", values_->filter.labels, "Only those with all these labels");
    add_list_flags(list, values_->list);

    add(app_, "inspect", "Describe a sandbox in JSON",
        [](auto& client, auto& values) { return inspect_sandbox(client, values.name); })
        .add_option("ID", values_->name, "The sandbox")
        ->required();

    CLI::App& audit =
        add(app_, "audit", "List what the node saw a sandbox try and do",
            [](auto& client, auto& values) { return audit_sandbox(client, values.name, values.list); });
    audit.add_option("ID", values_->name, "The sandbox, which may have ended")->required();
    add_list_flags(audit, values_->list);

    add_ids_or_job(add(app_, "pause", "Freeze sandboxes, and give their memory back",
                       [](auto& client, auto& values) { return change(client, values, "pause"); }));
    add_ids_or_job(add(app_, "resume", "Let paused sandboxes go on",
                       [](auto& client, auto& values) { return change(client, values, "resume"); }));
    add_ids_or_job(add(app_, "stop", "End sandboxes, and remove their disks", [](auto& client, auto& values) {
      return values.filter.job ? change(client, values, "stop") : stop_sandboxes(client, values.names);
    }));
  }

  void add_network_commands(CLI::App& network) {
    CLI::App& set = add(network, "set", "Replace a sandbox's rules; with none, it has no network",
                        [](auto& client, auto& values) {
                          return set_network_rules(client, values.name, values.sandbox.network);
                        });
    set.add_option("ID", values_->name, "The sandbox")->required();
    add_network_flags(set, values_->sandbox.network);

    CLI::App& refusals =
        add(network, "refusals", "List what a sandbox tried and did not reach",
            [](auto& client, auto& values) { return list_refusals(client, values.name, values.list); });
    refusals.add_option("ID", values_->name, "The sandbox")->required();
    add_list_flags(refusals, values_->list);
  }

  void add_ids_or_job(CLI::App& command) {
    command.add_option("ID", values_->names, "The sandboxes");
    add_text(command, "--job", "NAME", values_->filter.job, "Every sandbox of this job");
    command.require_option(1);
  }

  CLI::App app_{"Sandboxes for training and evaluating AI agents.", "dsec"};
  std::shared_ptr<Values> values_ = std::make_shared<Values>();
  Action action_;
};

}  // namespace

Action parse_arguments(std::vector<std::string> words) { return Parser().parse(std::move(words)); }

}  // namespace dsec::cli
