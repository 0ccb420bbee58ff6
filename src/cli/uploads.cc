#include "cli/uploads.h"

#include <unistd.h>

#include "tar/tar.h"

namespace dsec::cli {
namespace {

Request tar_request(std::string method, std::string target, std::function<void(const Upload&)> produce) {
  return {.method = std::move(method),
          .target = std::move(target),
          .headers = {{"Content-Type", "application/x-tar"}},
          .produce = std::move(produce)};
}

}  // namespace

Request tree_upload(std::string method, std::string target, std::function<void(tree::Sink&)> source,
                    Progress& progress) {
  return tar_request(std::move(method), std::move(target), [source, &progress](const Upload& upload) {
    const auto writer = tar::make_writer([&](std::string_view data) {
      upload.write(data);
      progress.add(data.size());
    });
    source(*writer);
    writer->finish();
  });
}

Request tar_upload(std::string method, std::string target, int fd, std::string name, Progress& progress) {
  if (::isatty(fd) == 1) throw Error(Code::invalid_argument, name + " is a terminal, and not a tar");
  return tar_request(std::move(method), std::move(target), [fd, name, &progress](const Upload& upload) {
    upload.write_from(fd, name, [&](size_t count) { progress.add(count); });
  });
}

}  // namespace dsec::cli
