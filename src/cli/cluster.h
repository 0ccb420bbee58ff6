#pragma once

#include "cli/commands.h"

// The commands of `dsec cluster`.
namespace dsec::cli {

struct ClusterOptions {
  std::string node;
  std::string sandbox;
  std::optional<std::string> destination;
  std::optional<int64_t> size_mb;
  bool moves = false;
  ListOptions list;
};

int list_nodes(const Client& client, const ClusterOptions& options);
int drain_node(const Client& client, const ClusterOptions& options);
int undrain_node(const Client& client, const ClusterOptions& options);
int forget_node(const Client& client, const ClusterOptions& options);
int move_sandbox(const Client& client, const ClusterOptions& options);
int fill_burst_store(const Client& client, const ClusterOptions& options);

}  // namespace dsec::cli
