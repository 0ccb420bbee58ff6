#pragma once

#include <memory>

#include "docker/settings.h"
#include "foreign/api.h"
#include "foreign/protocol.h"

// The Docker Engine API. A container is a sandbox, and its command is that sandbox's main process.
namespace dsec::docker {

class PublishedPorts;
class UntoldFailures;

class Engine : public foreign::Protocol {
 public:
  Engine(const foreign::Native& native, const Settings& settings);  // Both must outlive it.
  ~Engine() override;

  bool claims(const http::Request& request) const override;
  async::Task<> serve(http::Exchange& exchange) override;

  // Before any request. `door` names this process's place, so that it can take over from its predecessor.
  void open(std::string door);
  void close();

 private:
  const foreign::Native& native_;
  const Settings& settings_;
  std::string door_;
  std::unique_ptr<PublishedPorts> ports_;
  std::unique_ptr<UntoldFailures> untold_;
};

}  // namespace dsec::docker
