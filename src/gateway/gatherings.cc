#include "gateway/gatherings.h"

#include <boost/json/serialize.hpp>

#include "base/text.h"
#include "codec/json.h"
#include "gateway/parts.h"

namespace dsec::gateway {
namespace {

namespace json = boost::json;
using async::Task;

constexpr size_t kMostEndedListed = 1000;
constexpr size_t kUsualDeeds = 100;

void sort_by(json::array& items, std::string_view name, bool is_descending = false) {
  const auto key = [&](const json::value& item) {
    return codec::field_or<double>(item.as_object(), name, 0) * (is_descending ? -1 : 1);
  };
  std::vector<std::pair<double, size_t>> order;
  for (const json::value& item : items) order.emplace_back(key(item), order.size());
  std::ranges::sort(order);
  json::array sorted;
  sorted.reserve(items.size());
  for (const auto& [value, index] : order) sorted.push_back(std::move(items[index]));
  items = std::move(sorted);
}

Task<> send_sandboxes(Visit& visit, std::vector<Part>& parts) {
  json::array live;
  json::array ended;
  for (Part& part : parts) {
    for (json::value& info : part.object.at("sandboxes").as_array()) {
      if (visit.hub.has_moved_from(part.node, info.at("id").as_string())) continue;
      (visit.request().method == "GET" && !info.at("ended_at").is_null() ? ended : live)
          .push_back(std::move(info));
    }
  }
  sort_by(ended, "ended_at", true);
  ended.resize(std::min(ended.size(), kMostEndedListed));
  std::ranges::move(ended, std::back_inserter(live));
  sort_by(live, "created_at");
  return send_list(visit, "sandboxes", std::move(live));
}

// Each node counts the whole store, and only the first has done so.
void add_amounts(json::value& total, const json::value& more) {
  for (const auto& [name, amount] : more.as_object()) {
    json::value& sum = total.as_object()[name];
    if (name == "stored_bytes") continue;
    if (!sum.is_double() && !amount.is_double()) {
      sum = sum.to_number<int64_t>() + amount.to_number<int64_t>();
    } else {
      sum = std::round((sum.to_number<double>() + amount.to_number<double>()) * 1000) / 1000;
    }
  }
}

json::array summed(std::vector<Part>& parts, std::string_view name, std::initializer_list<const char*> keys) {
  std::map<std::string, json::value> rows;
  for (Part& part : parts) {
    for (json::value& row : part.object.at(name).as_array()) {
      std::string key;
      for (const char* const each : keys) key.append(row.at(each).as_string()) += '\0';
      const auto [place, is_new] = rows.try_emplace(key, row);
      for (const char* const field : {"used", "charged"}) {
        if (!row.as_object().contains(field)) continue;
        json::value& total = place->second.as_object()[field];
        if (!is_new) add_amounts(total, row.at(field));
        if (is_new && &part != parts.data()) total.as_object()["stored_bytes"] = 0;
      }
    }
  }
  json::array all;
  for (auto& [key, row] : rows) all.push_back(std::move(row));
  return all;
}

std::string project_named_by(const Visit& visit) try {
  return visit.subject() == "-" ? visit.caller.project() : iam::parse_path(visit.subject());
} catch (const Error&) {
  return {};  // The first node says what is wrong with it.
}

}  // namespace

Task<> list_sandboxes(Visit& visit) {
  const Matters matters = [&](const cluster::Peer& peer) {
    return peer.may_hold(visit.caller.project(), visit.query("job"));
  };
  std::vector<Part> parts = co_await gather(visit, matters);
  co_await send_sandboxes(visit, parts);
}

Task<> change_rest_of_job(Visit& visit, const cluster::Peer& lead, const cluster::Answer& answer) {
  const Matters matters = [&](const cluster::Peer& peer) {
    return peer.may_hold(visit.caller.project(), visit.subject());
  };
  std::vector<Part> parts = co_await gather_rest(visit, lead, answer, matters);
  co_await send_sandboxes(visit, parts);
}

Task<> list_jobs(Visit& visit) {
  const Matters matters = [](const cluster::Peer& peer) { return !peer.member.is_in_burst_pool(); };
  std::vector<Part> parts = co_await gather(visit, matters);
  json::array jobs = joined(parts, "jobs");
  std::ranges::sort(jobs, {},
                    [](const json::value& job) { return std::string_view(job.at("name").as_string()); });
  co_await send_list(visit, "jobs", std::move(jobs));
}

Task<> report_usage(Visit& visit) {
  const std::string project = project_named_by(visit);
  const Matters matters = [&](const cluster::Peer& peer) { return peer.may_hold(project, std::nullopt); };
  std::vector<Part> parts = co_await gather(visit, matters);
  json::object usage = parts.at(0).object;
  for (const Part& part : std::span(parts).subspan(1)) add_amounts(usage["used"], part.object.at("used"));
  usage["projects"] = summed(parts, "projects", {"path"});
  usage["principals"] = summed(parts, "principals", {"principal"});
  usage["jobs"] = summed(parts, "jobs", {"project", "job"});
  co_await visit.reply.json(200, json::serialize(usage));
}

Task<> read_history(Visit& visit) {
  const Matters all = [](const cluster::Peer& /*peer*/) { return true; };
  std::vector<Part> parts = co_await gather(visit, all);
  json::array calls = joined(parts, "calls");
  sort_by(calls, "number", true);
  calls.resize(std::min(calls.size(), visit.number("limit", kUsualDeeds)));
  co_await send_list(visit, "calls", std::move(calls));
}

}  // namespace dsec::gateway
