#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <csignal>

#include "base/process.h"
#include "simulation.h"

int main(int argc, char** argv) try {
  using namespace dsec;
  ::signal(SIGPIPE, SIG_IGN);
  raise_file_limit();
  CLI::App app("Simulated nodes, and a load for their gateway. bench/cluster.py runs both.");
  app.require_subcommand(1);

  cluster::Settings settings;
  size_t count = 0;
  CLI::App* const nodes =
      app.add_subcommand("nodes")->callback([&] { simulation::run_nodes(settings, count); });
  nodes->add_option("--count", count)->required();
  nodes->add_option("--etcd", settings.etcd)->required();
  nodes->add_option("--ca-file", settings.ca_file)->required();
  nodes->add_option("--certificate", settings.certificate)->required();
  nodes->add_option("--key", settings.key)->required();

  simulation::Load load;
  CLI::App* const loading = app.add_subcommand("load")->callback([&] { simulation::run_load(load); });
  loading->add_option("--port", load.port)->required();
  loading->add_option("--token", load.token)->required();
  loading->add_option("--job", load.job)->required();
  loading->add_option("--creations", load.creations)->required();
  loading->add_option("--connections", load.connections)->required();
  loading->add_flag("--health", load.only_asks_for_health);
  CLI11_PARSE(app, argc, argv);
  return 0;
} catch (const std::exception& error) {
  fmt::print(stderr, "dsec-simulation: {}\n", error.what());
  return 1;
}
