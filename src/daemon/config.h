#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "backend/vm/settings.h"
#include "base/error.h"
#include "cluster/settings.h"
#include "docker/settings.h"
#include "e2b/settings.h"
#include "fncall/languages.h"
#include "gpu/inventory.h"
#include "journal/logs.h"
#include "net/settings.h"
#include "node/capacity/settings.h"
#include "oci/settings.h"
#include "store/objects.h"
#include "telemetry/settings.h"

namespace dsec::daemon {

// A mistake in the settings, which no new start will cure.
struct BadConfig : Error {
  explicit BadConfig(const Error& cause) : Error(cause) {}
};

struct Config {
  std::string data_dir = "/var/lib/dsec";
  std::vector<std::string> listen = {"unix:///run/dsec/dsec.sock"};
  std::string cgroup_parent;
  store::Settings store;
  uint64_t cache_mb = 0;  // 0 for a share of the disk.
  oci::Settings images;
  node::CapacitySettings capacity;
  net::Settings network;
  fncall::Settings fncall;
  journal::Settings log;
  telemetry::LogSettings logging;
  gpu::Settings gpu;
  backend::VmSettings vm;
  cluster::Settings cluster;
  store::Settings burst_store;
  docker::Settings docker;
  e2b::Settings e2b;
  bool loop_devices = false;
  bool nested_namespaces = true;
  std::string tls_certificate;  // Both or neither.
  std::string tls_key;
  double header_timeout = 30;  // Seconds.
  double json_timeout = 120;
  double peer_timeout = 60;

  bool operator==(const Config&) const = default;
};

// Throws Code::invalid_argument, naming the file and the line. Relative paths start at the directory
// of `file`.
Config parse_config(std::string_view toml, const std::string& file);

// Whether a store's place is meant as a URL, however mistyped, and not as a directory.
bool is_url(std::string_view place);

// All that a file may hold, such as "tls.key".
std::vector<std::string_view> config_keys();

}  // namespace dsec::daemon
