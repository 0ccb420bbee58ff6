#pragma once

#include <optional>
#include <string>
#include <vector>

#include "async/io.h"
#include "node/services.h"

// Images on their way out. `images` are references, lowest first, which leave as one image.
namespace dsec::node {

// The archive is tagged `name`, or else as its base is.
async::Task<> export_archive(Services& services, const std::vector<std::string>& images,
                             const std::optional<std::string>& name, async::Output& output,
                             async::Cancellation& cancellation);

// Returns the digest that the registry knows it by.
async::Task<std::string> push_image(Services& services, const std::vector<std::string>& images,
                                    const oci::PullRequest& destination, const ReportProgress& report,
                                    async::Cancellation& cancellation);

}  // namespace dsec::node
