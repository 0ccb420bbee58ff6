#include <sys/utsname.h>
#include <unistd.h>

#include "docker/container.h"
#include "docker/images.h"
#include "docker/routes.h"

namespace dsec::docker {
namespace {

constexpr const char* kEngineVersion = "25.0.0+dsec";  // The first with kApiVersion. Tools compare it.

std::string kernel_release() {
  utsname names{};
  ::uname(&names);
  return names.release;
}

}  // namespace

Task<> ping(Visit& visit) {
  http::Headers headers;
  headers.emplace_back("Api-Version", kApiVersion);
  headers.emplace_back("Builder-Version", "1");
  headers.emplace_back("Ostype", "linux");
  headers.emplace_back("Swarm", "inactive");
  visit.exchange.set_head(200, std::move(headers));
  return visit.exchange.respond(200, "text/plain", "OK");
}

Task<> tell_version(Visit& visit) {
  const json::value version = json::object{{"Platform", json::object{{"Name", "dsec " DSEC_VERSION}}},
                                           {"Version", kEngineVersion},
                                           {"ApiVersion", kApiVersion},
                                           {"MinAPIVersion", "1.24"},
                                           {"Os", "linux"},
                                           {"Arch", kArchitecture},
                                           {"KernelVersion", kernel_release()}};
  co_await visit.answer(200, version);
}

Task<> tell_info(Visit& visit) {
  const std::vector<Container> containers = co_await find_containers(visit.api, {});
  const Ask ask{.method = "GET", .path = {"images"}};
  const json::object listing = co_await visit.api.call(ask);
  const auto count = [&](std::string_view status) {
    return std::ranges::count(containers, status, &Container::status);
  };
  const json::value info =
      json::object{{"Name", "dsec"},
                   {"ServerVersion", kEngineVersion},
                   {"OperatingSystem", "dsec " DSEC_VERSION},
                   {"OSType", "linux"},
                   {"Architecture", kMachine},
                   {"KernelVersion", kernel_release()},
                   {"Driver", "erofs"},
                   {"NCPU", ::sysconf(_SC_NPROCESSORS_ONLN)},
                   {"MemTotal", ::sysconf(_SC_PHYS_PAGES) * ::sysconf(_SC_PAGESIZE)},
                   {"Images", listing.at("images").as_array().size()},
                   {"Containers", containers.size()},
                   {"ContainersRunning", count("running")},
                   {"ContainersPaused", count("paused")},
                   {"ContainersStopped", std::ssize(containers) - count("running") - count("paused")},
                   {"MemoryLimit", true},
                   {"SwapLimit", true},
                   {"CpuCfsPeriod", true},
                   {"CpuCfsQuota", true},
                   {"PidsLimit", true},
                   {"IndexServerAddress", "https://index.docker.io/v1/"},
                   {"Swarm", json::object{{"LocalNodeState", "inactive"}}}};
  co_await visit.answer(200, info);
}

}  // namespace dsec::docker
