#pragma once

#include <algorithm>
#include <stop_token>
#include <thread>

#include "async/loop.h"
#include "async/pool.h"
#include "backend/backend.h"
#include "iam/service.h"
#include "image/store.h"
#include "journal/logs.h"
#include "node/capacity/admission.h"
#include "node/capacity/gpus.h"
#include "node/capacity/monitor.h"
#include "node/capacity/portions.h"
#include "node/cold_stacks.h"
#include "node/network/gateway_keeper.h"
#include "node/pulls.h"
#include "node/records.h"
#include "node/stored_images.h"
#include "node/tally.h"
#include "oci/settings.h"

namespace dsec::node {

// What the parts of a node work with. Each kind of blocking work has its own threads, so that a burst
// of one kind doesn't hold up another.
struct Services {
  async::Loop& loop;
  Records& records;
  image::Store& images;
  backend::Backend& backend;
  oci::Settings registries;
  CapacitySettings capacity;
  net::Settings network;
  GatewayKeeper& gateway;
  Gpus& gpus;
  iam::Service& iam;
  journal::Logs& logs;
  telemetry::Telemetry& telemetry;

  bool is_in_cluster = false;
  std::stop_source stopping;  // Once that is asked for, its clients have not left: they are being hung up on.

  size_t cores = std::max(std::thread::hardware_concurrency(), 1U);
  size_t starts_at_once = std::min<size_t>(2 * cores, 32);  // More would only queue on the kernel's locks.
  async::Pool starts{starts_at_once};
  async::Pool warm_ups{16};
  async::Pool removals{std::min<size_t>(4 * cores, 32)};
  async::Pool freezes{4};
  async::Pool reclaims{std::min<size_t>(cores, 8)};
  async::Pool prefetches{4};
  async::Pool lookups{4};
  async::Pool looks{1};
  async::Pool searches{1};
  async::Pool comparisons{8};  // Of a sandbox's files with its images'.
  Portions comparisons_portions{8};
  async::Pool disk_surveys{2};
  // Into whose fault a failure is. They read images, so they may wait for the store.
  async::Pool inquiries{4};
  async::Pool audits{std::clamp<size_t>(2 * cores, 8, 32)};
  async::Pool record_writes{1};
  async::Pool graders_disks{8};
  async::Pool imports{8};
  Portions imports_portions{8};
  async::Pool exports{8};  // And pushes and checks.
  Portions exports_portions{8};
  async::Pool image_lookups{16};  // With a shared store, each may take seconds.
  async::Pool collections{1};
  async::Pool moves{4};
  async::Pool tree_transfers{32};
  Portions tree_portions{32};
  size_t disk_reads_at_once = std::clamp<size_t>(2 * cores, 4, 32);  // For forks, packs and builds.
  async::Pool disk_reads{disk_reads_at_once};
  async::Turnstile disk_read_turns{disk_reads_at_once};
  InputRoom keyed_inputs{kGiB};
  InputRoom replayed_lines{kGiB};  // Apart, since a line's call may have a key.

  Tally tally{telemetry};
  Admission admission{starts_at_once, cores};
  Monitor monitor{*this, capacity};
  Pulls pulls{*this};
  ColdStacks cold_stacks{*this};
  StoredImages stored{*this};
};

}  // namespace dsec::node
