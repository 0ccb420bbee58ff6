#pragma once

#include <memory>

#include "async/event.h"
#include "docker/container.h"

namespace dsec::docker {

void require_publishable(const Settings& settings, const std::vector<PortBinding>& bindings);

std::vector<PortBinding> published_by(const Container& container);  // With the ports that were chosen.

// A container's ports open on the machine that its client started it through, since that is where the client
// will look. They stay open until that run ends.
class PublishedPorts {
 public:
  PublishedPorts(const foreign::Native& native, const Settings& settings, const std::string& door)
      : settings_(settings), door_(door), administrator_(native) {}

  Task<> publish(foreign::Api& api, const Container& container);  // For its next run.
  void withdraw(const std::string& sandbox);

  void restore();
  void close();

 private:
  struct Socket;
  struct Publication;

  void open(const std::string& sandbox, int64_t run, std::vector<PortBinding>& bindings);
  Task<> restore_all();
  Task<> close_after(std::shared_ptr<Publication> publication);
  Task<> accept_from(std::shared_ptr<Publication> publication, Socket& socket);
  Task<> forward(std::shared_ptr<Publication> publication, uint16_t port, int connection);

  const Settings& settings_;
  const std::string& door_;
  foreign::Api administrator_;  // Whoever could start the container could reach its ports.
  std::map<std::string, std::shared_ptr<Publication>> by_sandbox_;
  size_t connections_ = 0;
  async::Event closing_;
};

}  // namespace dsec::docker
