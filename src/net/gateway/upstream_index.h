#pragma once

#include <list>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "async/event.h"
#include "async/pool.h"
#include "web/client.h"

namespace dsec::net {

// A file of a package, as PEP 691 and PEP 700 describe it.
struct Distribution {
  std::string filename;
  std::string url;
  std::string anchor;  // Its line in a page of ours.
  bool has_metadata = false;
  std::optional<int64_t> uploaded_at;
};

// The real index behind pypi.internal. It lives on the loop; its calls throw Code::network_unavailable.
class UpstreamIndex {
 public:
  struct Source {
    std::string url;
    std::string ca_file;
    std::string proxy;
    std::vector<std::string> no_proxy;
  };
  using Listing = std::shared_ptr<const std::vector<Distribution>>;

  void set_source(Source source);

  // Empty if there is no such package. Those who ask at about the same time share one answer.
  async::Task<Listing> list(std::string package);

  async::Task<web::Response> open(std::string url);
  async::Task<size_t> read(web::Response& response, std::span<char> buffer);

 private:
  struct Remembered {
    std::string package;
    async::Clock::time_point at = async::Clock::now();
    async::Event is_over;
    Listing listing;
    std::optional<Error> failure;
  };

  async::Task<> run(std::function<void()> work);
  void forget_some();

  Source source_;
  std::optional<web::Client> client_;  // These two cost memory, and most nodes never need them.
  std::optional<async::Pool> threads_;
  std::list<std::shared_ptr<Remembered>> remembered_;  // Oldest first.
};

}  // namespace dsec::net
