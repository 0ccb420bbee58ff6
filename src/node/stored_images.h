#pragma once

#include <map>
#include <set>

#include "async/turnstile.h"
#include "iam/ledger.h"
#include "image/store.h"

namespace dsec::node {

struct Services;

// Charges owners for their images: each layer once, however many of an owner's images have it. It lives on
// the loop's thread.
//
// Listing a large store takes long, so that waits until a quota or a report needs it. Other nodes change a
// shared store too, so then it is listed again from time to time.
class StoredImages : public image::Accountant {
 public:
  explicit StoredImages(Services& services);
  ~StoredImages() override;

  async::Task<> count();
  void note_change_elsewhere() { is_stale_ = true; }
  async::Task<> require_room(const iam::Owner& owner);

  // As of now, once the writes that are under way there have ended.
  async::Task<std::vector<std::string>> names_within(const std::string& project);

  void change(const std::string& name, const image::Image* image, const image::Maker& maker,
              const std::function<void()>& work) override;

 private:
  struct Entry {
    iam::Owner owner;
    std::map<std::string, int64_t> layers;  // Bytes by digest.

    bool operator==(const Entry&) const = default;
  };
  struct Use {
    int64_t bytes = 0;
    size_t images = 0;
  };
  struct Shelf {
    std::map<std::string, Use> uses;  // By a layer's digest.
    iam::Ledger::Charge charge;
  };

  static Entry entry_of(const image::Image& image);
  async::Task<> recount(async::Duration if_older_than);
  async::Task<> recount_unasked();
  async::Task<> begin_change(const std::string& name, std::optional<Entry>& entry, const std::string& realm);
  async::Task<> end_change(const std::string& name, std::optional<Entry>* undo);
  void require_room_for(const Entry& entry, const std::string& realm) const;
  std::optional<Entry> exchange(const std::string& name, std::optional<Entry> entry);
  void shelve(const Entry& entry, bool is_added);

  Services& services_;
  std::map<std::string, Entry> entries_;  // By name.
  std::map<iam::Owner, Shelf> shelves_;
  std::set<std::string> changing_;
  std::optional<std::set<std::string>> changed_;  // Since the listing that is under way began.
  std::optional<async::Clock::time_point> counted_at_;
  async::Duration count_took_{};
  bool is_stale_ = false;
  async::Turnstile counts_{1};
  async::Clock::time_point recounts_at_;
};

}  // namespace dsec::node
