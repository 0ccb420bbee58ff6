#include "daemon/enrolment.h"

#include <fcntl.h>
#include <spdlog/spdlog.h>

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/host_name.hpp>
#include <boost/asio/ip/tcp.hpp>

#include "backend/container/host_memory.h"
#include "backend/vm/guest_kernel.h"
#include "base/files.h"
#include "base/text.h"
#include "cluster/joining.h"
#include "daemon/credentials.h"

namespace dsec::daemon {
namespace {

constexpr uint64_t kMemoryForEachSandbox = 32 * kMiB;
constexpr uint64_t kFilesForEachSandbox = 4;
constexpr uint64_t kFilesForEachKeptLink = 16;

const cluster::Settings& checked_for_node(const Config& config) {
  if (config.store.url.empty())
    throw BadConfig(
        {Code::invalid_argument,
         "a cluster's nodes share their images, so this one needs --store, or url under [store]"});
  return config.cluster;
}

// Others get a number, so that none of them has to look a name up on its loop.
std::string address_to_advertise(const std::string& given, const std::string& listening) {
  const bool is_every_address = listening == "0.0.0.0" || listening == "::";
  const bool is_guessed = given.empty() && is_every_address;
  const std::string host = is_guessed ? boost::asio::ip::host_name() : given.empty() ? listening : given;
  boost::asio::io_context context;
  boost::system::error_code error;
  for (const auto& entry : boost::asio::ip::tcp::resolver(context).resolve(host, "0", error)) {
    const boost::asio::ip::address address = entry.endpoint().address();
    const bool is_served = !is_every_address || address.is_v6() == (listening == "::");
    if (is_served && !address.is_unspecified() && !(is_guessed && address.is_loopback()))
      return address.to_string();
  }
  throw BadConfig({Code::invalid_argument, quote(host) +
                                               " has no address at which others could reach the link on " +
                                               listening + "; give one with --advertise, without a port"});
}

std::vector<std::string> backends_of(const backend::VmSettings& settings) {
  std::vector<std::string> backends{"container"};
  try {
    backend::require_qemu(settings);
    backends.emplace_back("fullvm");
    const backend::KernelFiles kernel(settings);
    backends.emplace_back("microvm");
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): `dsec doctor` says what it lacks.
  }
  return backends;
}

// Each node leaves a mark in its store, and looks for another's. A store that is away must not keep it from
// starting.
void check_store(store::Settings settings, const std::string& self,
                 const std::optional<std::string>& sibling) try {
  constexpr std::string_view kMark = "1\n";
  settings.patience = 2;
  const std::shared_ptr<store::Objects> objects = store::open_objects(settings);
  if (sibling && !objects->get("members/" + *sibling, kKiB)) {
    throw Error(Code::invalid_argument,
                settings.url + " is not the store of the node " + *sibling +
                    ", which is of the same pool; to change stores, stop all its nodes first");
  }
  objects->put("members/" + self, kMark);
} catch (const Error& error) {
  if (error.code() == Code::invalid_argument) throw;
  spdlog::warn("can't tell whether the store is its pool's: {}", error.what());
}

}  // namespace

Enrolment::Enrolment(const Config& config)
    : access(checked_for_node(config)), link(parse_listen_url(config.cluster.link)), config_(config) {}

cluster::Member Enrolment::describe(const DataDirectory& data, uint64_t open_files) const {
  const cluster::Settings& settings = config_.cluster;
  const uint64_t memory =
      config_.capacity.memory_mb > 0 ? config_.capacity.memory_mb * kMiB : backend::host_memory_bytes();
  const uint64_t usual =
      std::max<uint64_t>(std::min(memory / kMemoryForEachSandbox, open_files / kFilesForEachSandbox), 1);
  cluster::Member self{.id = data.records.node_id(),
                       .address = address_to_advertise(settings.advertise, link.url.place),
                       .port = link.url.port,
                       .pool = settings.pool,
                       .version = DSEC_VERSION,
                       .labels = settings.labels,
                       .projects = settings.projects,
                       .backends = backends_of(config_.vm),
                       .gpus = std::ssize(data.gpus.devices),
                       .gpu_sharers = static_cast<int64_t>(config_.gpu.sharers),
                       .cores = std::max(std::thread::hardware_concurrency(), 1U),
                       .memory_mb = static_cast<int64_t>(memory / kMiB),
                       .capacity = static_cast<int64_t>(settings.sandboxes > 0 ? settings.sandboxes : usual)};
  self.labels["node"] = self.id;
  self.labels["pool"] = self.pool;
  return self;
}

std::optional<member::Joined> Enrolment::join(DataDirectory& data, uint64_t open_files, int stop_signals) {
  member::Joined joined{.settings = config_.cluster,
                        .self = describe(data, open_files),
                        .data_dir = config_.data_dir,
                        .store = config_.store,
                        .burst_store = config_.burst_store,
                        .most_links = open_files / kFilesForEachKeptLink};
  const std::string id_file = config_.data_dir + "/cluster-id";
  const std::string own_records = config_.data_dir + "/iam.db";
  const bool was_member = exists_at(AT_FDCWD, id_file);
  joined.cluster_id = was_member ? std::string(trim(read_file_at(AT_FDCWD, id_file))) : random_hex(16);
  // The first node brings the projects that it had on its own, and any node those of an etcd that has lost
  // them.
  const iam::Change records = !was_member && exists_at(AT_FDCWD, own_records)
                                  ? iam::Database(own_records).load()
                                  : data.iam_records.load();

  const auto try_to_join = [&] {
    const std::string id = cluster::found_or_check_cluster(access.etcd, joined.cluster_id, records);
    if (was_member && id != joined.cluster_id)
      throw Error(Code::invalid_argument,
                  "this node is of another cluster; to move it to this one, remove " + id_file);
    const std::optional<std::string> sibling = cluster::check_links(access.etcd, access.tls, joined.self);
    check_store(config_.store, joined.self.id, sibling);
    if (was_member) return;
    if (id != joined.cluster_id && !records.put.empty())
      spdlog::warn("the projects and tokens that this node had count for nothing in the cluster");
    publish(id_file, (joined.cluster_id = id) + "\n", 0600);
  };
  if (!ClusterAccess::keep_trying(try_to_join, stop_signals, was_member) && !was_member) return std::nullopt;
  return joined;
}

}  // namespace dsec::daemon
