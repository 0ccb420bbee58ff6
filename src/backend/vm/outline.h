#pragma once

#include <string>
#include <vector>

#include "image/view.h"
#include "tree/relay.h"
#include "trunk/messages.h"

// The host never reads a full VM's file systems. What it knows of their files is an outline, which the
// guest's agent gives when it is packed. See trunk::Known.
namespace dsec::backend {

std::vector<trunk::Known> known_in(image::View& images, const std::string& directory);

// Lets through only what an outline may have, whatever the guest sends.
class Outliner : public tree::Relay {
 public:
  using Relay::Relay;

  bool wants(const tree::Entry& entry) override;
  size_t most_names_in(const std::string& directory) override;
  void begin(const tree::Entry& found) override;
  void write(std::string_view data) override;

 private:
  bool keeps_contents_ = false;
};

}  // namespace dsec::backend
