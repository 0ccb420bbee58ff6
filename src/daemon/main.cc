#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <sysexits.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <csignal>
#include <filesystem>

#include "base/error.h"
#include "base/files.h"
#include "daemon/commands.h"
#include "telemetry/log.h"

namespace dsec::daemon {
namespace {

struct Flags {
  std::string config;
  std::string data_dir;
  std::vector<std::string> listen;
  std::string store;
  std::optional<std::string> default_registry;
  std::string advertise;
  std::string log_format;
  std::string log_level;
  std::optional<int> listen_fd;
  uint64_t sandboxes = 1000;
  bool json = false;
  bool try_kvm = false;
};

Config read_config(const std::string& file) {
  try {
    if (::access(file.c_str(), R_OK) < 0) {
      throw Error(Code::invalid_argument, system_error("read " + file).what());
    }
    return parse_config(read_file_at(AT_FDCWD, file), file);
  } catch (const Error& error) {
    throw BadConfig(error);
  }
}

Config configure(const Flags& flags) {
  Config config = flags.config.empty() ? Config() : read_config(flags.config);
  if (flags.data_dir.starts_with('~')) {
    throw Error(Code::invalid_argument, "--data-dir must be written out in full: the shell left its ~");
  }
  if (!flags.data_dir.empty()) config.data_dir = flags.data_dir;
  if (!flags.listen.empty()) config.listen = flags.listen;
  if (!flags.advertise.empty()) config.cluster.advertise = flags.advertise;
  if (!flags.log_format.empty()) config.logging.format = flags.log_format;
  if (!flags.log_level.empty()) config.logging.level = flags.log_level;
  if (const auto& registry = flags.default_registry) {
    config.images.default_registry = registry->empty() ? "" : oci::parse_registry(*registry);
  }
  config.data_dir = std::filesystem::absolute(config.data_dir);
  while (config.data_dir.size() > 1 && config.data_dir.ends_with('/')) config.data_dir.pop_back();
  if (flags.store.starts_with('~')) {
    throw Error(Code::invalid_argument, "--store must be written out in full: the shell left its ~");
  }
  if (!flags.store.empty()) config.store.url = flags.store;
  if (!config.store.url.empty()) {
    if (!is_url(config.store.url)) {
      config.store.url = std::filesystem::absolute(config.store.url);
    }
    store::check_settings(config.store);
    if (std::filesystem::path(config.store.url + "/").lexically_normal() ==
        std::filesystem::path(config.data_dir + "/").lexically_normal()) {
      throw Error(Code::invalid_argument, "the store can't be the data directory");
    }
    config.store.witness = config.data_dir + "/seen-store";
  } else if (!config.store.endpoint.empty()) {
    throw BadConfig(
        {Code::invalid_argument, "[store] has an endpoint but no url, such as s3://BUCKET/PREFIX"});
  }
  if (config.burst_store.url.empty() && !config.burst_store.endpoint.empty())
    throw BadConfig(
        {Code::invalid_argument, "[burst] has an endpoint but no url, such as s3://BUCKET/PREFIX"});
  return config;
}

int run(int argc, char** argv) {
  CLI::App app("The node of dsec.", "dsec");
  app.require_subcommand(1);
  Flags flags;
  CLI::App* serving = app.add_subcommand("serve", "Run a node on this machine");
  CLI::App* joining = app.add_subcommand("node", "Run a node of a cluster on this machine");
  CLI::App* relaying = app.add_subcommand("gateway", "Run a gateway of a cluster");
  CLI::App* examining = app.add_subcommand("doctor", "Say what this host offers, and how to get the rest");
  for (CLI::App* command : {serving, joining, relaying, examining})
    command->add_option("--config", flags.config, "A TOML file; flags override it")->type_name("FILE");
  for (CLI::App* command : {serving, joining, examining}) {
    command->add_option("--data-dir", flags.data_dir, "Images, sandboxes and state (/var/lib/dsec)")
        ->type_name("DIR");
    command->add_option("--store", flags.store, "Images that nodes share: a directory, or s3://BUCKET/PREFIX")
        ->type_name("URL");
  }
  for (CLI::App* command : {serving, joining}) {
    command
        ->add_option("--listen", flags.listen,
                     "Where clients connect: unix://, http:// or https://; may be repeated "
                     "(unix:///run/dsec/dsec.sock)")
        ->type_name("URL");
    command
        ->add_option_function<std::string>(
            "--default-registry", [&](const std::string& registry) { flags.default_registry = registry; },
            "Where names without a registry are pulled from; '' for nowhere (docker.io)")
        ->type_name("HOST");
  }
  for (CLI::App* command : {serving, joining, relaying}) {
    command->add_option("--log-format", flags.log_format, "Of its log, on stderr (text)")
        ->transform(CLI::IsMember({"text", "json"}, CLI::ignore_case));
    command
        ->add_option("--log-level", flags.log_level, "The least that is logged; debug has every call (info)")
        ->transform(CLI::IsMember({"debug", "info", "warning", "error"}, CLI::ignore_case));
  }
  joining
      ->add_option("--advertise", flags.advertise,
                   "Where gateways and other nodes reach it (the host's name)")
      ->type_name("HOST");
  relaying
      ->add_option("--listen", flags.listen, "Where clients connect: http:// or https://; may be repeated")
      ->type_name("URL");
  relaying
      ->add_option_function<int>(
          "--listen-fd", [&](int socket) { flags.listen_fd = socket; },
          "A TCP socket that it has inherited, and that listens")
      ->type_name("N");
  examining->add_option("--sandboxes", flags.sandboxes, "Warn of limits that suffice for fewer (1000)")
      ->type_name("N")
      ->check(CLI::Range(1, 100'000));
  examining->add_flag("--try-kvm", flags.try_kvm, "Open /dev/kvm, to see whether it works");
  examining->add_flag("--json", flags.json, "Print JSON");
  CLI11_PARSE(app, argc, argv);

  const Config config = configure(flags);
  telemetry::set_up_log(config.logging);
  if (examining->parsed())
    return doctor(config, flags.sandboxes, flags.json, flags.try_kvm) ? EXIT_SUCCESS : EXIT_FAILURE;
  if (relaying->parsed()) {
    run_gateway(config, flags.listen_fd);
  } else {
    serve(config, joining->parsed() ? Role::in_cluster : Role::alone);
  }
  return EXIT_SUCCESS;
}

}  // namespace
}  // namespace dsec::daemon

// `dsec serve`, `node`, `gateway` and `doctor` run this program, so that client commands don't load its
// libraries.
int main(int argc, char** argv) {
  ::signal(SIGPIPE, SIG_IGN);
  ::signal(SIGCHLD, SIG_DFL);
  ::umask(022);
  try {
    return dsec::daemon::run(argc, argv);
  } catch (const std::exception& failure) {
    const dsec::Error error = dsec::current_error();
    fmt::print(stderr, "dsec: {} [{}]\n", error.what(), name_of(error.code()));
    return dynamic_cast<const dsec::daemon::BadConfig*>(&failure) != nullptr ? EX_CONFIG : EXIT_FAILURE;
  }
}
