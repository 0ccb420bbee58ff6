#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "builder/builds.h"
#include "dockerfile/syntax.h"
#include "image/snapshots.h"
#include "image/view.h"

namespace dsec::builder {

// A tree to read or copy from.
struct Files {
  std::shared_ptr<const image::Stack> stack;  // Null for the context.
  std::shared_ptr<const image::Snapshot> snapshot;
  image::View view;
  std::shared_ptr<const image::Snapshot> mask;
};

// All that a step's result depends on, in order.
using Ingredients = std::vector<std::string>;

// What one build works with. Its thread makes every call but cancel(), and any may block.
class Workshop {
 public:
  Workshop(Facilities& shared, const BuildSpec& asked, const Audience& audience)
      : facilities(shared), spec(asked), audience_(audience) {}

  node::Services& services() const { return facilities.services; }
  image::Store& store() const { return facilities.services.images; }
  async::Output& output() const { return audience_.output; }

  void cancel();  // On the loop's thread.
  bool is_cancelled() const { return is_cancelled_; }
  void check() const;  // Throws if it is.

  void begin_step(const dockerfile::Instruction& instruction) { step_ = &instruction; }
  void report(std::string_view state) const;

  // The layer of a step: from the cache, from another build that is making it, or else from `make`.
  image::Layer layer_for(const Ingredients& ingredients, const std::function<image::Layer()>& make) const;

  // Pulls it if the node lacks it.
  std::shared_ptr<const image::Stack> find_image(const std::string& written);

  Files files_of(const std::vector<image::Layer>& layers) const;
  Files files_of(const image::Source& source) const;

  Facilities& facilities;
  const BuildSpec& spec;
  std::weak_ptr<node::Sandbox> sandbox;  // That of the step in progress. For the loop's thread.

 private:
  async::Task<> pull(const std::string& reference, const image::Maker& maker);

  const Audience& audience_;
  const dockerfile::Instruction* step_ = nullptr;
  std::atomic<bool> is_cancelled_ = false;
  async::Cancellation pulling_;
};

}  // namespace dsec::builder
