#include "cli/cluster_arguments.h"

#include "cli/cluster.h"
#include "cli/flags.h"

namespace dsec::cli {

void add_cluster_commands(CLI::App& app, Action& action) {
  using Run = int (*)(const Client&, const ClusterOptions&);
  CLI::App& group = *app.add_subcommand("cluster", "Manage a cluster's nodes")->require_subcommand(0, 1);
  const auto options = std::make_shared<ClusterOptions>();
  const auto add = [&](const char* name, const char* help, Run run) -> CLI::App& {
    return *group.add_subcommand(name, help)->callback([&action, options, run] {
      action = [options, run](const Client& client) { return run(client, *options); };
    });
  };
  const auto add_for_node = [&](const char* name, const char* help, Run run) -> CLI::App& {
    CLI::App& command = add(name, help, run);
    command.add_option("NODE", options->node, "Its id; - is the node whose own socket is asked")->required();
    return command;
  };

  add_list_flags(add("nodes", "List the nodes", list_nodes), options->list);

  CLI::App& drain = add_for_node("drain", "Place no more sandboxes on a node", drain_node);
  drain.add_flag("--move", options->moves, "Also move away all that can move");
  drain.add_flag("--json", options->list.json, "Print a JSON object");
  add_for_node("undrain", "Let a node take sandboxes again", undrain_node);
  add_for_node("forget", "Remove a node that has gone for good", forget_node);

  CLI::App& move = add("move", "Move a sandbox, and print its new node", move_sandbox);
  move.add_option("SANDBOX", options->sandbox, "Its id")->required();
  add_text(move, "NODE", "TEXT", options->destination, "Where to (default the cluster's choice)");

  CLI::App& fill = add("fill", "Copy the most used images into the burst pool's store", fill_burst_store);
  add_size(fill, "--size", options->size_mb, "Most that it may hold, such as 500g")->required();
}

}  // namespace dsec::cli
