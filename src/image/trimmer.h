#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "image/view.h"
#include "tree/relay.h"

namespace dsec::image {

// Why a change is left out, and what then shows at its path.
struct Omission {
  enum class Effect {
    undo,            // What the layers below have.
    undo_additions,  // The same, but what was deleted stays so.
    erase,           // Likewise, and a file that was replaced counts as deleted.
  };

  std::string_view reason;
  Effect effect = Effect::undo;
};

struct LeftOut {
  std::string path;  // Absolute. It stands for all below it too.
  std::string reason;
  uint64_t bytes = 0;
};

// Passes a sandbox's changes on, but for those that `judge` objects to. It also drops marks that hide
// nothing of `below`, since over another base they might. Directories must come before their contents.
class Trimmer : public tree::Relay {
 public:
  using Judge = std::function<std::optional<Omission>(const std::string& path)>;
  static constexpr size_t kMostListed = 1000;

  Trimmer(tree::Sink& next, View& below, Judge judge)
      : Relay(next), below_(below), judge_(std::move(judge)) {}

  bool wants(const tree::Entry& entry) override;
  void begin(const tree::Entry& entry) override;

  const std::vector<LeftOut>& left_out() const { return left_out_; }  // The first kMostListed.
  uint64_t unlisted() const { return unlisted_; }

 private:
  bool lies_below(const std::string& path) { return below_.at(path).node() != nullptr; }
  void note(const tree::Entry& entry, const Omission& omission);
  void leave_directories(const std::string& path);
  void pass(const tree::Entry& entry);

  View& below_;
  Judge judge_;
  std::vector<tree::Entry> withheld_;  // Directories on the way, which are sent only if something in them is.
  std::optional<std::string> last_listed_;
  std::vector<LeftOut> left_out_;
  uint64_t unlisted_ = 0;
};

// dsec gives every sandbox its own.
bool is_sandboxes_own(std::string_view path);

}  // namespace dsec::image
