#pragma once

#include <functional>
#include <string>

#include "cli/client.h"
#include "cli/console.h"
#include "tree/entry.h"

// Requests whose body is a tar. `progress` must outlive the exchange.
namespace dsec::cli {

// Packs what `source` sends to its sink.
Request tree_upload(std::string method, std::string target, std::function<void(tree::Sink&)> source,
                    Progress& progress);

// Passes on the tar that `fd` holds. `name` is for errors.
Request tar_upload(std::string method, std::string target, int fd, std::string name, Progress& progress);

}  // namespace dsec::cli
