#pragma once

#include "e2b/sandbox.h"

namespace dsec::e2b {

// Those of E2B's API.
Task<> create_sandbox(Visit& visit);
Task<> update_network(Visit& visit);
Task<> list_sandboxes(Visit& visit);
Task<> inspect_sandbox(Visit& visit);
Task<> connect_to_sandbox(Visit& visit);
Task<> change_timeout(Visit& visit);
Task<> pause_sandbox(Visit& visit);
Task<> kill_sandbox(Visit& visit);
Task<> fork_sandbox(Visit& visit);
Task<> tell_metrics(Visit& visit);
Task<> create_snapshot(Visit& visit);
Task<> list_snapshots(Visit& visit);
Task<> remove_snapshot(Visit& visit);

// Those of envd, the server that E2B has in each sandbox. The sandbox is running.
Task<> read_file(Visit& visit, const Sandbox& sandbox);
Task<> write_files(Visit& visit, const Sandbox& sandbox);

Task<> start_command(Visit& visit, const Sandbox& sandbox);
Task<> connect_to_command(Visit& visit, const Sandbox& sandbox);
Task<> list_commands(Visit& visit, const Sandbox& sandbox);
Task<> signal_command(Visit& visit, const Sandbox& sandbox);
Task<> resize_terminal(Visit& visit, const Sandbox& sandbox);
Task<> send_input(Visit& visit, const Sandbox& sandbox);
Task<> stream_input(Visit& visit, const Sandbox& sandbox);
Task<> close_input(Visit& visit, const Sandbox& sandbox);

Task<> stat_path(Visit& visit, const Sandbox& sandbox);
Task<> list_directory(Visit& visit, const Sandbox& sandbox);
Task<> make_directory(Visit& visit, const Sandbox& sandbox);
Task<> move_path(Visit& visit, const Sandbox& sandbox);
Task<> remove_path(Visit& visit, const Sandbox& sandbox);

Task<> stream_events(Visit& visit, const Sandbox& sandbox);
Task<> create_watcher(Visit& visit, const Sandbox& sandbox);
Task<> poll_watcher(Visit& visit, const Sandbox& sandbox);
Task<> remove_watcher(Visit& visit, const Sandbox& sandbox);

}  // namespace dsec::e2b
