#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "image/image.h"
#include "image/maker.h"
#include "logins/logins.h"

namespace dsec::oci {

using logins::Credentials;

struct PullRequest {
  std::string image;
  std::string platform;                            // OS/ARCHITECTURE[/VARIANT]; the host's if empty.
  std::map<std::string, Credentials> credentials;  // By HOST[:PORT]. Docker Hub is "docker.io".
  bool force = false;                              // Download and store every layer again.
  bool may_replace = true;                         // Or else an image that has the name keeps it.
  bool is_push = false;
  image::Maker maker;

  bool is_the_roots() const { return maker.realm.empty(); }
};

// All is 0 until the manifest has come. Bytes are compressed ones; a known layer counts as done.
struct Progress {
  uint64_t bytes_done = 0;
  uint64_t bytes_total = 0;
  uint64_t layers_done = 0;
  uint64_t layers_total = 0;

  bool operator==(const Progress&) const = default;
};

struct Pulled {
  image::Image image;
  bool is_new = false;  // False if the name already stood for what the registry has.
};

}  // namespace dsec::oci
