#pragma once

#include "image/store.h"
#include "oci/cooldowns.h"
#include "oci/job.h"
#include "oci/names.h"
#include "oci/settings.h"
#include "web/client.h"

namespace dsec::oci {

// Brings images from registries into the store. Safe across threads.
class Puller {
 public:
  Puller(image::Store& store, const Settings& settings) : store_(store), settings_(settings) {}

  // Blocks. `remote` is where the request's image lies.
  Pulled pull(const Remote& remote, const PullRequest& request, Job& job);

 private:
  std::optional<image::Image> find(const std::string& name, const Job& job) const;

  image::Store& store_;
  const Settings& settings_;
  web::Client client_{Code::registry_unavailable};
  Cooldowns cooldowns_;
};

}  // namespace dsec::oci
