#include "rollout/publication.h"

#include <fcntl.h>

#include <boost/json/parse.hpp>

#include "codec/json.h"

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
  for (const std::string& id : ids) {
    const journal::Entry entry = co_await log.read(id, kLongestHead);
    const json::object head = json::parse(entry.outcome.value().preface.kept).as_object();
    if (codec::field_or(head, "held_up", false)) held += entry.outcome->duration;
    const json::value* const version = head.if_contains("policy_version");
    if (version != nullptr && std::ranges::count(versions, *version) == 0) versions.push_back(*version);
  }
  result.insert({{"model_calls", ids.size()}, {"policy_versions", versions}, {"held", held}});
}

}  // namespace

Task<> publish(Workshop& shop, const Record& record, journal::Log& model_log) {
  const std::string attempt = record.id_of_attempt(record.attempt);
  std::vector<node::Record> sandboxes;
  co_await shop.services.lookups.run([&] { sandboxes = shop.services.records.of_rollout(attempt); });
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
    co_await shop.services.logs.send(sandbox.id, spool, sandbox.id);
  }
  result["sandboxes"] = std::move(ids);
  const std::string tag = Results::tag_of(record.spec.name);
  Task<> putting = shop.results.put(record.job, tag, std::move(result), spool.file.get());
  co_await std::move(putting);
}

}  // namespace dsec::rollout
