#pragma once

#include "gateway/visit.h"

namespace dsec::gateway {

// Whether the burst pool's store has an image just as the main one has it now. An answer serves for some
// seconds.
class Burst {
 public:
  async::Task<bool> has_images(Hub& hub, const std::string& project,
                               const std::vector<std::string>& references);

 private:
  struct Finding {
    async::Clock::time_point asked_at = async::Clock::now();
    int64_t images_version = 0;
    bool is_there = false;
    async::Event is_known;
  };

  std::map<std::string, std::shared_ptr<Finding>> findings_;
};

// For a sandbox of that pool, which knows only its own store. The first copies the image of its tests there,
// and the second brings the new image back before it answers.
async::Task<> provide_tests(Visit& visit, const cluster::Peer& peer);
async::Task<> pack_in_burst_pool(Visit& visit, const cluster::Peer& peer);

}  // namespace dsec::gateway
