#include "cli/reconnect.h"

#include <unistd.h>

#include <thread>

#include "base/text.h"
#include "cli/console.h"

namespace dsec::cli {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

void ask_health(const Client& client, std::chrono::seconds patience) {
  client.open({.method = "GET", .target = "/healthz", .patience = patience});
}

// The time from losing the node until an attempt has stood for a while.
class Outage {
 public:
  // False if the time ran out first.
  bool wait_for_node(const Client& client, std::chrono::seconds patience) {
    while (Clock::now() - began_ < patience) {
      std::this_thread::sleep_for(pause_);
      pause_ = std::min(2 * pause_, 1000ms);
      try {
        ask_health(client, 5s);
        return true;
      } catch (const Error&) {
        client.endpoints().doubt();
        // Anywhere but on a terminal, stderr is the command's alone.
        if (Clock::now() - began_ > 3s && !std::exchange(is_told_, true) && ::isatty(STDERR_FILENO) == 1) {
          report("waiting for the node to come back");
        }
      }
    }
    return false;
  }

 private:
  Clock::time_point began_ = Clock::now();
  std::chrono::milliseconds pause_ = 20ms;
  bool is_told_ = false;
};

}  // namespace

void persist(const Client& client, const std::function<void(bool is_repeat)>& attempt,
             std::chrono::seconds patience) {
  // A silent command is no sign of a node, and a bare TCP connection is none either.
  const Endpoint& endpoint = client.endpoint();
  if (!client.knows_node() && !endpoint.is_local() && !endpoint.has_tls && !endpoint.has_peers)
    ask_health(client, patience);

  bool is_repeat = false;
  for (std::optional<Outage> outage;;) {
    const Clock::time_point began = Clock::now();
    try {
      attempt(is_repeat);
      return;
    } catch (const NotANode&) {
      throw;
    } catch (const Error& error) {
      if (error.code() != Code::unavailable || !client.knows_node()) throw;
      is_repeat = is_repeat || dynamic_cast<const NeverSent*>(&error) == nullptr;
      // However long a gateway took to say that the node is away, that attempt has not stood.
      const bool is_relayed = dynamic_cast<const NodeAway*>(&error) != nullptr;
      if (!outage || (!is_relayed && Clock::now() - began > 1s)) outage.emplace();
      if (!is_relayed) client.endpoints().doubt();
      if (outage->wait_for_node(client, patience)) continue;
      client.give_up_node();
      const std::string where = endpoint.has_peers ? " on " + client.endpoints().urls() : "";
      throw error.within("gave up" + where + " after " + std::to_string(patience.count()) + " seconds");
    }
  }
}

boost::json::value call_persistently(const Client& client, const std::string& method,
                                     const std::string& target, const boost::json::value& body,
                                     std::chrono::seconds patience) {
  boost::json::value answer;
  persist(client, [&](bool) { answer = client.call(method, target, body); }, patience);
  return answer;
}

boost::json::value create_persistently(const Client& client, boost::json::object request,
                                       const std::optional<std::string>& key) {
  bool may_exchange = !key;
  request["key"] = key.value_or(random_hex(16));
  boost::json::value sandbox;
  persist(client, [&](bool) {
    try {
      sandbox = client.call("POST", "/v1/sandboxes", request);
    } catch (const NeverSent&) {
      throw;
    } catch (const Error& error) {
      const auto* const away = dynamic_cast<const NodeAway*>(&error);
      may_exchange = may_exchange && away != nullptr && away->is_unbegun;  // Or a sandbox may have this key.
      if (may_exchange) request["key"] = random_hex(16);
      throw;
    }
  });
  return sandbox;
}

}  // namespace dsec::cli
