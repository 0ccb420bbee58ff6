#pragma once

#include <map>
#include <optional>
#include <set>

#include "reward/selection.h"
#include "tree/relay.h"

namespace dsec::reward {

// Turns a sandbox's changes into a layer that changes only what is kept. A deletion or replacement of
// anything above that reaches just the kept parts. Directories must come before their contents.
class Keeper : public tree::Relay {
 public:
  // `tests` is what will lie on top of the result.
  Keeper(tree::Sink& next, const Selection& selection, bool drops_steering, image::View& images,
         image::View& tests, Review& review)
      : Relay(next),
        selection_(selection),
        drops_steering_(drops_steering),
        images_(images),
        tests_(tests),
        review_(review) {}

  bool wants(const tree::Entry& entry) override;
  void begin(const tree::Entry& entry) override;
  void send_deletions();  // After the last entry.

 private:
  bool admit(const std::string& path, std::string_view change, const char* reason);
  bool is_link_to_result(const std::string& path);
  const char* reason_against(const std::string& path);
  std::string_view change_at(const std::string& path);
  bool is_astray(const std::string& place);
  bool leads_astray(const tree::Entry& link);
  bool clear(const std::string& path, const image::Overlaid& place);
  bool clear(const std::string& path);
  bool admit_leaf(const tree::Entry& entry, const char* reason);
  void begin_directory(tree::Entry entry);
  void begin_link(const tree::Entry& link);
  void begin_leaf(tree::Entry entry);
  void pass(const tree::Entry& entry);
  bool is_shut_out(const std::string& path) const;

  const Selection& selection_;
  bool drops_steering_;
  image::View& images_;
  image::View& tests_;
  Review& review_;
  std::set<std::string> deleted_;                   // Of the images, and so far replaced by nothing.
  std::set<std::string> sent_;                      // Directories.
  std::map<std::string, tree::Entry> new_parents_;  // Not kept themselves, and not in the images.
  std::map<std::string, bool> links_;               // Whether each was passed on.
  std::map<std::string, Steering> steering_;
  std::optional<std::string> emptied_;   // The last directory that shows nothing of the images'.
  std::optional<std::string> shut_out_;  // The last that could not be made.
};

}  // namespace dsec::reward
