#include <fmt/format.h>

#include <boost/algorithm/string/case_conv.hpp>
#include <boost/json/value_from.hpp>
#include <random>

#include "async/event.h"
#include "base/text.h"
#include "base/units.h"
#include "codec/json.h"
#include "docker/images.h"
#include "docker/options.h"
#include "docker/published_ports.h"
#include "docker/routes.h"

namespace dsec::docker {
namespace {

constexpr int64_t kProcessesWithoutLimit = 32768;
constexpr size_t kLongestName = 256;
constexpr size_t kMostVolumes = 64;
constexpr int kTriesForName = 5;

constexpr auto kRootsCapabilities = std::to_array<std::string_view>(
    {"AUDIT_WRITE", "CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "MKNOD", "NET_BIND_SERVICE",
     "NET_RAW", "SETFCAP", "SETGID", "SETPCAP", "SETUID", "SYS_CHROOT"});

int64_t in_mebibytes(int64_t bytes) { return (bytes - 1) / static_cast<int64_t>(kMiB) + 1; }

// Such as "10G", which Docker counts in powers of two.
int64_t parse_disk_size(const std::string& text) {
  const size_t digits = std::min(text.find_first_not_of("0123456789."), text.size());
  const std::string unit = boost::to_lower_copy(text.substr(digits));
  const size_t power = std::string_view("bkmgt").find(unit.empty() ? 'b' : unit[0]);
  const double number = parse_number<double>(text.substr(0, digits)).value_or(0);
  if (power == std::string_view::npos || number <= 0 || number > 1e15 / std::pow(1024, power))
    throw Objection(400, "HostConfig.StorageOpt.size is no size: " + quote(text));
  return in_mebibytes(static_cast<int64_t>(number * std::pow(1024, power)));
}

// Turns Docker's request into dsec's.
class Plan {
 public:
  Plan(const Settings& settings, json::object body)
      : settings_(settings), options_(std::move(body), ""), host_(options_.part("HostConfig")) {
    config_.image = options_.text("Image");
    if (config_.image.empty()) throw Objection(400, "Image is missing");
  }

  const std::string& image() const { return config_.image; }

  void take_all(const FoundImage& image, const std::string& name) {
    sandbox["container_image"] = image.reference;
    take_command(image.record);
    take_labels(name);
    take_limits();
    take_network();
    take_ports(image.record);
    take_volumes(image.record);
    take_isolation();
    check_what_changes_nothing();
    options_.refuse_others();
    host_.refuse_others();
    sandbox["ttl_running_stop"] =
        settings_.idle_stop > 0 ? static_cast<int64_t>(settings_.idle_stop) : foreign::kNeverIdle;
    sandbox["output_grace"] = foreign::kOutputGrace;
    sandbox["stops_with_main"] = host_.flag("AutoRemove");
    sandbox["notes"] = json::object{{kConfigNote, encode(config_)}};
  }

  json::object sandbox;
  json::array warnings;
  std::set<std::string> volumes;

 private:
  void take_command(const json::object& image) {
    const json::object& defaults = image.at("defaults").as_object();
    config_.entrypoint = options_.words("Entrypoint");
    config_.cmd = options_.words("Cmd");
    if (config_.entrypoint.empty() && config_.cmd.empty())
      config_.cmd = codec::field_or(defaults, "cmd", config_.cmd);
    if (!options_.has("Entrypoint"))
      config_.entrypoint = codec::field_or(defaults, "entrypoint", config_.entrypoint);
    if (config_.entrypoint.size() == 1 && config_.entrypoint[0].empty()) config_.entrypoint.clear();
    if (config_.argv().empty()) throw Objection(400, "no command specified");
    config_.has_terminal = options_.flag("Tty");
    config_.terminal_size = host_.terminal_size("ConsoleSize");
    config_.opens_stdin = options_.flag("OpenStdin");
    config_.closes_stdin = options_.flag("StdinOnce");
    std::string signal = options_.text("StopSignal");
    if (signal.empty()) signal = text_at(image.at("config"), "StopSignal");
    if (!signal.empty()) config_.stop_signal = parse_signal(signal);
    if (options_.has("StopTimeout")) config_.stop_timeout = options_.number("StopTimeout");
    json::object env = options_.variables("Env");
    env.emplace("HOSTNAME", "sandbox");
    sandbox["env"] = std::move(env);
    if (const std::string user = options_.text("User"); !user.empty()) sandbox["init_user"] = user;
    if (const std::string path = options_.text("WorkingDir"); !path.empty()) sandbox["workdir"] = path;
  }

  void take_labels(const std::string& name) {
    json::object labels = options_.object("Labels");
    labels[kNameLabel] = name;
    if (labels.contains("dsec.job")) sandbox["job"] = labels["dsec.job"];
    sandbox["labels"] = std::move(labels);
  }

  void take_limits() {
    const int64_t memory = host_.number("Memory");
    if (memory != 0) sandbox["memory_limit_mb"] = in_mebibytes(memory);
    if (const int64_t with_swap = host_.number("MemorySwap"); with_swap != 0 && with_swap != memory)
      warnings.emplace_back("dsec counts swap against the memory limit, so MemorySwap adds nothing to it");
    if (host_.number("ShmSize") >
        (memory != 0 ? memory : static_cast<int64_t>(settings_.memory_limit_mb * kMiB)))
      warnings.emplace_back("in dsec /dev/shm counts against the memory limit, which is below ShmSize");
    const auto period = static_cast<double>(host_.number("CpuPeriod"));
    if (const auto quota = static_cast<double>(host_.number("CpuQuota")); quota > 0)
      sandbox["cpu_cores_limit"] = quota / (period > 0 ? period : 100'000);
    if (const auto billionths = static_cast<double>(host_.number("NanoCpus")); billionths != 0)
      sandbox["cpu_cores_limit"] = billionths / 1e9;
    const int64_t processes = host_.number("PidsLimit");
    sandbox["pids_limit"] = processes > 0 ? processes : kProcessesWithoutLimit;
    Options storage = host_.part("StorageOpt");
    if (storage.has("size")) sandbox["disk_limit_mb"] = parse_disk_size(storage.text("size"));
    storage.refuse_others();
    take_gpu();
  }

  void take_gpu() {
    const json::array requests = host_.array("DeviceRequests");
    if (requests.empty()) return;
    if (requests.size() > 1 || !requests[0].is_object())
      throw unsupported("several HostConfig.DeviceRequests");
    Options request(requests[0].get_object(), "HostConfig.DeviceRequests.");
    const int64_t count = request.number("Count");
    if (count > 1) throw unsupported("HostConfig.DeviceRequests.Count above 1", "a sandbox has one GPU");
    if (count < 0) warnings.emplace_back("in dsec a container has one GPU, and not all");
    request.allow("Driver", {"nvidia"});
    request.ignore({"Capabilities"});
    request.refuse_others();
    sandbox["gpu"] = "exclusive";
  }

  void take_network() {
    host_.allow("NetworkMode", {"default", "bridge", "none"});
    const bool is_off = options_.flag("NetworkDisabled") || host_.text("NetworkMode") == "none";
    json::object rules = is_off ? json::object() : json::value_from(settings_.network_rules).as_object();
    const json::value& labels = sandbox.at("labels");
    if (labels.as_object().contains("dsec.allow")) rules.clear();
    for (const bool allows : {true, false}) {
      const std::string list = text_at(labels, allows ? "dsec.allow" : "dsec.deny");
      for (const std::string_view rule : split(list, ',')) {
        if (!trim(rule).empty() && !is_off) rules[trim(rule)] = allows;
      }
    }
    sandbox["network_rules"] = std::move(rules);
    for (const std::string& host : host_.words("ExtraHosts")) {
      if (host != "host.docker.internal:host-gateway")
        throw unsupported("HostConfig.ExtraHosts " + quote(host));
    }
  }

  void take_ports(const json::object& image) {
    json::object wanted = host_.object("PortBindings");
    const json::object exposed = options_.object("ExposedPorts");
    if (host_.flag("PublishAllPorts")) {
      const json::object inherited =
          codec::field_or(image.at("config").as_object(), "ExposedPorts", json::object());
      for (const json::object* const ports : {&exposed, &inherited}) {
        for (const auto& port : *ports) wanted.emplace(port.key(), json::array{json::object()});
      }
    }
    Options bindings(wanted, "HostConfig.PortBindings.");
    for (const auto& port : wanted) {
      for (const json::value& place : bindings.array(port.key_c_str())) take_port(port.key(), place);
    }
    require_publishable(settings_, config_.ports);
    if (!config_.ports.empty()) sandbox["labels"].as_object()[kPublishingLabel] = "true";
  }

  void take_port(std::string_view inside, const json::value& given) {
    Options place(given.is_object() ? given.get_object() : json::object(), "HostConfig.PortBindings.");
    const std::string outside = place.text("HostPort");
    const auto port =
        parse_number<uint16_t>(inside.substr(0, inside.size() - (inside.ends_with("/tcp") ? 4 : 0)));
    const auto host_port = parse_number<uint16_t>(outside.empty() ? "0" : outside);
    if (port.value_or(0) == 0 || !host_port)
      throw unsupported("publishing " + quote(inside) + " at " + quote(outside), "give single TCP ports");
    std::string address = place.text("HostIp");
    if (address == "0.0.0.0" && settings_.publish_address != address)
      warnings.emplace_back(
          fmt::format("dsec publishes port {} on {} alone", *port, settings_.publish_address));
    if (address.empty() || address == "0.0.0.0") address = settings_.publish_address;
    config_.ports.push_back({*port, address, *host_port});
  }

  // One with no source is a directory of the container's disk.
  void take_volumes(const json::object& image) {
    for (const json::object& paths :
         {options_.object("Volumes"),
          codec::field_or(image.at("config").as_object(), "Volumes", json::object())}) {
      for (const auto& path : paths) volumes.emplace(path.key());
    }
    if (volumes.size() > kMostVolumes) throw unsupported("more than 64 volumes");
  }

  void take_isolation() {
    host_.allow("Runtime", {"runc", "microvm"});
    const bool is_vm = host_.text("Runtime") == "microvm";
    if (is_vm) sandbox["backend"] = "microvm";
    for (const std::string& given : host_.words("CapAdd")) {
      std::string name = boost::to_upper_copy(given);
      if (name.starts_with("CAP_")) name.erase(0, 4);
      if (is_vm || std::ranges::count(kRootsCapabilities, name) > 0) continue;
      if (name != "SYS_ADMIN")
        throw unsupported("HostConfig.CapAdd " + quote(given),
                          "for a kernel of its own, use --runtime=microvm");
      sandbox["nested_namespaces"] = true;
      warnings.emplace_back("dsec grants nested user namespaces in place of SYS_ADMIN");
    }
    if (is_vm) host_.ignore({"Privileged"});
  }

  void check_what_changes_nothing() {
    options_.ignore({"AttachStdin", "AttachStdout", "AttachStderr", "ArgsEscaped"});
    options_.allow("Hostname", {"sandbox"});
    Options health = options_.part("Healthcheck");
    if (health.words("Test") != std::vector<std::string>{"NONE"} && !health.words("Test").empty())
      throw unsupported("Healthcheck");
    host_.ignore({"AutoRemove", "Init", "ContainerIDFile"});
    if (host_.number("MemorySwappiness") > 0) throw unsupported("HostConfig.MemorySwappiness");
    host_.allow("IpcMode", {"private"});
    host_.allow("CgroupnsMode", {"private"});
    host_.allow("Isolation", {"default"});
    host_.part("RestartPolicy").allow("Name", {"no"});
    Options logs = host_.part("LogConfig");
    logs.allow("Type", {"json-file", "local"});
    logs.refuse_others();
    // Their keys say it all.
    for (const char* const name : {"Tmpfs", "Sysctls"}) {
      if (!host_.object(name).empty()) throw unsupported(std::string("HostConfig.") + name);
    }
  }

  const Settings& settings_;
  Options options_;
  Options host_;
  Config config_;
};

std::string checked_name(std::string name) {
  if (name.starts_with('/')) name.erase(0, 1);
  const auto is_plain = [](char letter) { return std::isalnum(static_cast<unsigned char>(letter)) != 0; };
  const auto is_allowed = [&](char letter) {
    return is_plain(letter) || letter == '_' || letter == '.' || letter == '-';
  };
  if (!name.empty() && name.size() <= kLongestName && is_plain(name[0]) &&
      std::ranges::all_of(name, is_allowed))
    return name;
  throw Objection(400, "Invalid container name " + quote(name) +
                           ", only [a-zA-Z0-9][a-zA-Z0-9_.-] are allowed, and 256 of those");
}

Objection name_in_use(const std::string& name, const Container& holder) {
  return conflict(fmt::format(
      "Conflict. The container name \"/{}\" is already in use by container \"{}\". Remove that one first.",
      name, holder.id()));
}

// Null, with nothing left of it, if another has its name by now.
Task<std::optional<std::string>> try_to_create(Visit& visit, const Plan& plan, const std::string* name) {
  const Ask creation{.method = "POST", .path = {"sandboxes"}, .json = plan.sandbox};
  json::object info = co_await visit.api.call(creation);
  const Container made = as_container(std::move(info)).value();
  std::exception_ptr failure;
  try {
    for (const std::string& path : plan.volumes) {
      Ask ask = ask_sandbox("PUT", made.sandbox(), {"dir"});
      ask.query.emplace_back("path", '/' + path);
      ask.query.emplace_back("user", "0:0");
      co_await visit.api.call(ask);
    }
    std::vector<Container> holders;
    if (name != nullptr) holders = co_await find_containers(visit.api, *name);
    if (std::ranges::count(holders, made.sandbox(), &Container::sandbox) == std::ssize(holders))
      co_return made.id();
  } catch (const std::exception&) {
    failure = std::current_exception();
  }
  foreign::Api lasting(visit.api, true);
  const Ask removal = ask_sandbox("DELETE", made.sandbox());
  co_await foreign::call_patiently(lasting, removal);
  if (failure) std::rethrow_exception(failure);
  co_return std::nullopt;
}

// A name has no home in a cluster. So whoever finds a rival afterwards gives way, and both can't stay.
Task<std::string> create_with_name(Visit& visit, const Plan& plan, const std::string& name) {
  for (int attempt = 1; attempt <= kTriesForName; ++attempt) {
    const std::vector<Container> rivals = co_await find_containers(visit.api, name);
    if (!rivals.empty() && (attempt == kTriesForName || rivals[0].info.at("state") != "creating"))
      throw name_in_use(name, rivals[0]);
    std::optional<std::string> id;
    if (rivals.empty()) id = co_await try_to_create(visit, plan, &name);
    if (id) co_return std::move(*id);
    std::random_device chance;
    const std::chrono::milliseconds pause(chance() % (50U << attempt));
    co_await async::sleep_for(pause);
  }
  throw conflict("Conflict. Others keep creating containers with the name " + quote(name));
}

}  // namespace

Task<> create_container(Visit& visit) {
  json::object body = co_await visit.read_body();
  const bool has_name = !visit.query("name").empty();
  const std::string name = has_name ? checked_name(visit.query("name")) : "dsec_" + random_hex(8);
  require_own_platform(visit.query("platform"));
  Plan plan(visit.settings, std::move(body));
  const FoundImage image = co_await find_image(visit.api, plan.image());
  plan.take_all(image, name);
  // A quota goes by limits, and a generous one that nobody asked for would soon use it up.
  if (!plan.sandbox.contains("memory_limit_mb") && !plan.sandbox.contains("backend")) {
    const Ask who{.method = "GET", .path = {"whoami"}};
    const json::object caller = co_await visit.api.call(who);
    const bool has_quota = codec::field_or(caller.at("quota").as_object(), "max_memory_mb", -1.0) >= 0;
    plan.sandbox["memory_limit_mb"] =
        std::min<uint64_t>(visit.settings.memory_limit_mb, has_quota ? 4096 : UINT64_MAX);
  }
  std::optional<std::string> id;
  if (has_name) id = co_await create_with_name(visit, plan, name);
  if (!has_name) id = co_await try_to_create(visit, plan, nullptr);
  json::object answer;
  answer["Id"] = id.value();
  answer["Warnings"] = plan.warnings;
  co_await visit.answer(201, answer);
}

}  // namespace dsec::docker
