#include "member/burst_store.h"

#include <boost/json/value_from.hpp>

#include "codec/json.h"
#include "image/replication.h"
#include "node/image_calls.h"

namespace dsec::member {

using async::Task;

BurstStore::BurstStore(Common& common, store::Settings own, store::Settings burst)
    : common_(common), own_settings_(std::move(own)), burst_settings_(std::move(burst)) {}

void BurstStore::open() {
  if (burst_settings_.url.empty())
    throw Error(Code::unsupported,
                "the node " + common_.self.id + " has no url under [burst], and so no such store");
  if (!own_) own_ = store::open_objects(own_settings_);
  if (!burst_) burst_ = store::open_objects(burst_settings_);
}

Task<boost::json::object> BurstStore::count_uses() {
  node::Services& services = common_.parts.services;
  image::Uses uses;
  co_await services.lookups.run([&] { uses = services.records.image_uses(); });
  boost::json::object counts;
  for (const auto& [digest, count] : uses) counts[digest] = count;
  co_return counts;
}

Task<boost::json::object> BurstStore::fill(uint64_t most_bytes, async::Cancellation& cancellation) {
  open();
  const async::Turnstile::Place turn = co_await fills_.enter();
  const boost::json::object nothing;
  const std::vector<cluster::Outcome> outcomes = co_await common_.tell_others("uses", nothing);
  std::vector<boost::json::object> counts = answers_of(outcomes);
  boost::json::object own_counts = co_await count_uses();
  counts.push_back(std::move(own_counts));
  image::Uses uses;
  for (const boost::json::object& each : counts) {
    for (const auto& [digest, count] : each) uses.emplace_back(digest, count.to_number<uint64_t>());
  }

  const std::stop_source stop;
  const async::Cancellation::Hook hook(cancellation, [&] { stop.request_stop(); });
  image::Filled filled;
  co_await copies_.run([&] {
    filled = image::fill_store(own_, burst_, common_.self.id, uses, most_bytes, stop.get_token(),
                               common_.data_dir);
  });
  boost::json::object answer{{"removed", boost::json::value_from(filled.removed)},
                             {"copied_bytes", filled.copied_bytes},
                             {"size_bytes", filled.total_bytes}};
  boost::json::array& images = answer["images"].emplace_array();
  for (const auto& [name, digest, count, bytes] : filled.images)
    images.push_back({{"name", name}, {"digest", digest}, {"uses", count}, {"size_bytes", bytes}});
  co_return answer;
}

Task<> BurstStore::copy(const std::string& project, const std::string& reference, bool is_outward) {
  open();
  node::Services& services = common_.parts.services;
  iam::Caller administrator(services.iam.directory(), {});
  administrator.work_in(project);
  node::ImageAccess access(services, administrator);
  std::string name;
  if (is_outward) {
    const node::WantedImages wanted = co_await access.find_one(reference);
    const image::Image image = co_await node::find_image(services, wanted.references.at(0));
    name = image.name;
  } else {
    name = image::name_for_new_image(access.own(reference, iam::Right::image_write));
    const iam::Owner owner{project};
    co_await services.stored.require_room(owner);
  }
  co_await copies_.run([&] {
    image::copy_image(is_outward ? own_ : burst_, is_outward ? burst_ : own_, common_.self.id, name,
                      services.stopping.get_token(), common_.data_dir);
  });
  if (!is_outward) services.stored.note_change_elsewhere();
}

}  // namespace dsec::member
