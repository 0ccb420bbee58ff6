#pragma once

#include <functional>

#include "async/cancellation.h"
#include "async/task.h"
#include "oci/pull_request.h"

namespace dsec::node {

struct Services;

using ReportProgress = std::function<async::Task<>(const oci::Progress&)>;

// Pulls the image, or joins the pull of it that is under way; any number may wait. Reports changes some
// times a second, and at least every ten seconds, so that the caller's connection is never silent.
async::Task<oci::Pulled> pull_image(Services& services, const oci::PullRequest& request,
                                    const ReportProgress& report, async::Cancellation& cancellation);

}  // namespace dsec::node
