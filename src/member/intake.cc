#include "member/intake.h"

#include <boost/json/value_from.hpp>

#include "cluster/placement.h"
#include "rollout/service.h"

namespace dsec::member {
namespace {

constexpr size_t kImagesKept = 2048;
constexpr size_t kImagesLookedBack = 16;
constexpr double kWeightOfLastStart = 0.2;
constexpr double kStartsHalfLife = 30;  // Seconds. Or a node that was slow once would never be tried again.

}  // namespace

// By the time, so that a watcher's number from before a restart hides nothing.
Intake::Intake(Common& common) : common_(common), images_number_(static_cast<uint64_t>(unix_now() * 1e6)) {}

std::shared_ptr<void> Intake::pass_fence(const cluster::Errand& errand, http::Exchange& exchange) {
  if (const char* const word = fences_.find_refusal(errand))
    throw cluster::refusal(exchange, word, "the home of this key or job has changed");
  const auto place = arriving_.insert(cluster::id_of(errand.birth, errand.digest));
  return {nullptr, [this, place](void* /*nothing*/) { arriving_.erase(place); }};
}

int64_t Intake::free_gpus() const {
  const node::Gpus& gpus = common_.parts.services.gpus;
  if (gpus.waiting() > 0) return 0;
  return std::ranges::count_if(gpus.uses(), [&](const node::Gpus::Use& use) {
    return use.holders() < (use.is_exclusive ? 1 : gpus.sharers());
  });
}

std::optional<std::string> Intake::find_lack_of_room(const node::SandboxSpec& spec) const {
  const node::Services& services = common_.parts.services;
  if (std::string hindrance = services.admission.hindrance(); !hindrance.empty()) return hindrance;
  if (std::cmp_greater_equal(common_.parts.node.live().size(), common_.self.capacity)) return "it is full";
  if (!spec.gpu) return std::nullopt;
  const bool has_room =
      gpu::parse_mode(*spec.gpu) == gpu::Mode::shared
          ? free_gpus() > 0
          : std::ranges::any_of(services.gpus.uses(), [](const auto& use) { return use.holders() == 0; });
  return has_room ? std::nullopt : std::optional("no GPU is free");
}

std::shared_ptr<void> Intake::admit(node::Creation& creation, const cluster::Errand& errand,
                                    http::Exchange& exchange) {
  using Terms = cluster::Errand::Terms;
  const std::string node = "the node " + common_.self.id;
  if (errand.terms != Terms::final && common_.is_draining())
    throw cluster::refusal(exchange, cluster::kIsDraining, node + " is draining");
  if (const auto lack = errand.terms == Terms::offer ? find_lack_of_room(creation.spec) : std::nullopt)
    throw cluster::refusal(exchange, cluster::kIsFull, node + " has no room: " + *lack);
  creation.birth = errand.birth;
  note_images(creation.spec);
  if (errand.ticket == 0) return nullptr;

  // The gateway knows more of the quotas than this node does.
  creation.room = common_.parts.services.iam.ledger().force({creation.owner, creation.spec.job},
                                                            common_.parts.node.need_for(creation));
  tickets_[errand.gateway].insert(errand.ticket);
  return {nullptr, [this, gateway = errand.gateway, ticket = errand.ticket,
                    began = async::Clock::now()](void* /*nothing*/) {
            tickets_[gateway].erase(ticket);
            if (tickets_[gateway].empty()) tickets_.erase(gateway);
            note_start(async::Clock::now() - began);
          }};
}

void Intake::note_start(async::Duration took) {
  start_seconds_ = recent_start_seconds();
  start_seconds_ += kWeightOfLastStart * (std::chrono::duration<double>(took).count() - start_seconds_);
  started_at_ = async::Clock::now();
}

double Intake::recent_start_seconds() const {
  return start_seconds_ *
         std::exp2(-std::chrono::duration<double>(async::Clock::now() - started_at_).count() /
                   kStartsHalfLife);
}

void Intake::note_images(const node::SandboxSpec& spec) {
  for (const uint64_t mark : cluster::marks_of_images(spec.container_image, spec.workspace)) {
    const auto recent = images_.end() - static_cast<ptrdiff_t>(std::min(images_.size(), kImagesLookedBack));
    if (std::find(recent, images_.end(), mark) != images_.end()) continue;
    images_.push_back(mark);
    ++images_number_;
    if (images_.size() > kImagesKept) images_.pop_front();
  }
}

cluster::Report Intake::report(const cluster::Poll& poll, const std::string& gateway) {
  node::Services& services = common_.parts.services;
  if (poll.elsewhere) services.iam.ledger().count_elsewhere(*poll.elsewhere);
  const auto& live = common_.parts.node.live();
  cluster::Report report{
      .sandboxes = std::ssize(live),
      .starting = std::ranges::count_if(live, [](const auto& item) { return item.second->is_creating(); }),
      .memory = services.monitor.memory_in_use(),
      .cpu = services.monitor.cpu_in_use(),
      .free_gpus = free_gpus(),
      .is_hindered = !services.admission.hindrance().empty(),
      .start_seconds = recent_start_seconds(),
      .images_number = images_number_};
  if (const auto own = tickets_.find(gateway); own != tickets_.end())
    report.tickets.assign(own->second.begin(), own->second.end());
  const uint64_t news = std::min<uint64_t>(images_number_ - poll.images_after, images_.size());
  report.images.assign(images_.end() - static_cast<ptrdiff_t>(news), images_.end());
  for (const auto& [name, since] : common_.parts.rollouts.led_jobs())
    report.jobs.emplace(cluster::digest_of_job(name.project, name.job), since);
  for (auto [account, amounts] : services.iam.ledger().accounts()) {
    amounts[iam::kStoredBytes] = 0;  // Every node counts the whole store.
    if (amounts != iam::Amounts{}) report.accounts.emplace_back(account, amounts);
  }
  return report;
}

async::Task<boost::json::object> Intake::list_keys(const boost::json::object& request) {
  const cluster::Slots slots = fences_.raise(request);
  const std::string& self = common_.self.id;
  std::vector<std::string> ids(arriving_.begin(), arriving_.end());
  for (const auto& [id, sandbox] : common_.parts.node.live()) ids.push_back(id);
  for (const auto& [id, node] : common_.roster.moved()) {
    if (node == self || cluster::birth_node_of(id) == self) ids.push_back(id);
  }
  for (const auto& [name, since] : common_.parts.rollouts.led_jobs())
    ids.push_back(cluster::id_of(self, cluster::digest_of_job(name.project, name.job)));
  std::erase_if(ids, [&](const std::string& id) { return !slots[cluster::slot_of(cluster::digest_in(id))]; });

  node::Services& services = common_.parts.services;
  boost::json::object answer;
  co_await services.lookups.run([&] {
    std::vector<std::string> beginnings;
    for (size_t slot = 0; slot < slots.size(); ++slot) {
      if (slots[slot]) beginnings.push_back(cluster::id_of(self, cluster::digits_of_slot(slot)));
    }
    std::ranges::move(services.records.ids_beginning(beginnings), std::back_inserter(ids));
    answer["ids"] = boost::json::value_from(ids);
  });
  co_return answer;
}

}  // namespace dsec::member
