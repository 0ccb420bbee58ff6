#pragma once

#include <deque>
#include <functional>

#include "oci/blobs.h"
#include "oci/names.h"
#include "oci/repository.h"

namespace dsec::oci {

// An image's mirrors and its registry, as one. Safe across threads.
class Repositories : public Blobs {
 public:
  Repositories(const Context& context, const Remote& remote);

  // What the registry says that the name stands for, if it says. This counts against no rate limit.
  std::string current_digest();

  std::string top_manifest();  // Checked against the name's digest, or else against the registry's word.

  // A download that breaks goes on from where it was.
  tar::Input open(const Descriptor& blob, size_t failed_tries) override;
  size_t most_tries() const override { return all_.size() + 1; }

  // Tries each in turn, but for the first mirrors, and goes round again while patience lasts.
  void attempt(size_t skipped_mirrors, const std::function<void(Repository&)>& step);

 private:
  const Context& context_;
  const Remote& remote_;
  std::deque<Repository> all_;  // The registry's own is the last.
};

}  // namespace dsec::oci
