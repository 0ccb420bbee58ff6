#pragma once

#include <string>

#include "async/turnstile.h"
#include "builder/cache_mounts.h"
#include "builder/spec.h"
#include "image/keyed_mutex.h"
#include "node/node.h"

namespace dsec::builder {

// What all the builds of a node share.
struct Facilities {
  node::Node& node;
  node::Services& services;
  CacheMounts cache_mounts;
  image::KeyedMutex steps;  // So that builds which have a step in common run it once.
};

// The node's builds. It lives on the loop's thread.
class Builds {
 public:
  Builds(node::Node& node, node::Services& services, const std::string& data_dir)
      : facilities_{node, services, CacheMounts(data_dir + "/build-caches")} {}

  // `context` is a tar, or null. After a failure or a cancellation no name has changed, and the steps that
  // had finished stay cached.
  async::Task<image::Image> build(const BuildSpec& spec, async::Input* context, const Audience& audience,
                                  async::Cancellation& cancellation);

  // Throws what build() would before its first step. It needs neither the context nor any image, and returns
  // the names of those.
  async::Task<std::vector<std::string>> read(const BuildSpec& spec);

  async::Task<store::Collected> collect(bool is_dry_run);  // The cache mounts that no step is using.

 private:
  static constexpr size_t kAtOnce = 32;

  Facilities facilities_;
  node::Portions portions_{kAtOnce};
  async::Turnstile turns_{kAtOnce};
  async::Pool threads_{kAtOnce};
  async::Pool readers_{2};
};

}  // namespace dsec::builder
