#pragma once

#include <functional>
#include <memory>
#include <string>

#include "async/cancellation.h"
#include "async/task.h"
#include "oci/pull_request.h"

namespace dsec::node {

struct Services;

using ReportProgress = std::function<async::Task<>(const oci::Progress&)>;

// The node's pulls: one of a name at a time, however many wait for it. All fail once the node is stopping. It
// lives on the loop's thread.
class Pulls {
 public:
  explicit Pulls(Services& services);
  ~Pulls();

  // Reports changes some times a second, and at least every ten seconds, so that the caller's connection is
  // never silent. The pull ends when its last caller leaves, unless a creation has wanted it.
  async::Task<oci::Pulled> pull(const oci::PullRequest& request, const ReportProgress& report,
                                async::Cancellation& cancellation);

  // For a creation. An image that has the name by now keeps it, and a failure stands for some seconds.
  async::Task<> pull_missing(const std::string& reference, const image::Maker& maker);

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

// For a pull that was made because the image was missing. Docker Hub denies what it doesn't have, and a short
// name may be a slip for an imported image's.
Error as_failure_to_find(const Error& error, const std::string& reference);

// Pulls::pull, for routes.
async::Task<oci::Pulled> pull_image(Services& services, const oci::PullRequest& request,
                                    const ReportProgress& report, async::Cancellation& cancellation);

}  // namespace dsec::node
