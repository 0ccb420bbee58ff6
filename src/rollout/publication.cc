#include "rollout/publication.h"

#include <fcntl.h>

#include <boost/json/parse.hpp>

#include "codec/json.h"
#include "journal/lines.h"

namespace dsec::rollout {
namespace {

namespace json = boost::json;
using async::Task;

constexpr uint64_t kLongestHead = 128 * kKiB;

// A file with no name.
class Spool : public async::Output {
 public:
  explicit Spool(Workshop& shop) : shop_(shop) {}

  Task<> write(std::string_view bytes) override {
    co_await shop_.spools.run([&] {
      if (!file) file = open_at(shop_.model_logs.directory(), ".", O_TMPFILE | O_RDWR, 0600);
      write_all(file.get(), bytes);
    });
  }

  Fd file;

 private:
  Workshop& shop_;
};

Task<> add_model_figures(json::object& result, journal::Log& log) {
  co_await log.load();
  const std::vector<std::string> ids = log.keys();
  json::array versions;
  double held = 0;
  size_t failed = 0;
  for (const std::string& id : ids) {
    const journal::Entry entry = co_await log.read(id, kLongestHead);
    const json::object head = json::parse(entry.outcome.value().preface.kept).as_object();
    if (codec::field_or(head, "held_up", false)) held += entry.outcome->duration;
    if (codec::field_or(head, "status", 0) >= 400) ++failed;
    const json::value* const version = head.if_contains("policy_version");
    if (version != nullptr && std::ranges::count(versions, *version) == 0) versions.push_back(*version);
  }
  result.insert({{"model_calls", ids.size()},
                 {"failed_model_calls", failed},
                 {"policy_versions", versions},
                 {"held", held}});
}

Task<std::vector<node::Record>> sandboxes_of(Workshop& shop, const Record& record) {
  const std::string attempt = record.id_of_attempt(record.attempt);
  std::vector<node::Record> sandboxes;
  co_await shop.services.lookups.run([&] { sandboxes = shop.services.records.of_rollout(attempt); });
  co_return sandboxes;
}

}  // namespace

Task<std::vector<std::shared_ptr<journal::Log>>> hold_logs(Workshop& shop, const Record& record) {
  const std::vector<node::Record> sandboxes = co_await sandboxes_of(shop, record);
  std::vector<std::shared_ptr<journal::Log>> logs(sandboxes.size());
  std::ranges::transform(sandboxes, logs.begin(),
                         [&](const node::Record& each) { return shop.services.logs.hold(each.id); });
  co_return logs;
}

Task<> publish(Workshop& shop, const Record& record, journal::Log& model_log) {
  const std::string attempt = record.id_of_attempt(record.attempt);
  const std::vector<node::Record> sandboxes = co_await sandboxes_of(shop, record);
  json::object result = object_of(record.ending.value());
  result.insert({{"name", record.spec.name},
                 {"labels", record.spec.labels},
                 {"fingerprint", record.fingerprint},
                 {"attempts", record.attempt},
                 {"submitted_at", record.submitted_at},
                 {"finished_at", unix_now()},
                 {"worker", nullptr}});
  co_await add_model_figures(result, model_log);

  Spool spool(shop);
  co_await spool.write({});
  co_await shop.model_logs.send(attempt, spool);
  json::array ids;
  for (const node::Record& sandbox : sandboxes) {
    if (sandbox.is_worker) result["worker"] = sandbox.id;
    if (!sandbox.is_worker) ids.emplace_back(sandbox.id);
    const bool is_there = co_await shop.services.logs.send(sandbox.id, spool, sandbox.id);
    if (is_there) continue;
    const std::string gap = journal::line_for_gap(1, std::nullopt, sandbox.id);
    co_await spool.write(gap);
  }
  result["sandboxes"] = std::move(ids);
  const std::string tag = Results::tag_of(record.spec.name);
  Task<> putting = shop.results.put(record.job, tag, std::move(result), spool.file.get());
  co_await std::move(putting);
}

}  // namespace dsec::rollout
