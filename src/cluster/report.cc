#include "cluster/report.h"

#include <boost/json/value_from.hpp>

#include "codec/json.h"

namespace dsec::cluster {
namespace {

void visit_report(auto& report, const auto& visit) {
  visit("sandboxes", report.sandboxes);
  visit("starting", report.starting);
  visit("memory", report.memory);
  visit("cpu", report.cpu);
  visit("free_gpus", report.free_gpus);
  visit("hindered", report.is_hindered);
  visit("start_seconds", report.start_seconds);
  visit("tickets", report.tickets);
  visit("images", report.images);
  visit("images_number", report.images_number);
  visit("jobs", report.jobs);
}

// A newer node may count more kinds.
iam::Amounts amounts_in(const boost::json::value& list) {
  iam::Amounts amounts{};
  for (size_t index = 0; index < std::min(amounts.size(), list.as_array().size()); ++index)
    amounts[index] = list.at(index).to_number<int64_t>();
  return amounts;
}

}  // namespace

boost::json::object encode(const Poll& poll) {
  boost::json::object object{{"images_after", poll.images_after}};
  if (poll.elsewhere) object["elsewhere"] = boost::json::value_from(*poll.elsewhere);
  return object;
}

Poll decode_poll(const boost::json::object& object) {
  Poll poll{codec::field_or<uint64_t>(object, "images_after", 0)};
  if (const boost::json::value* const elsewhere = object.if_contains("elsewhere")) {
    iam::Ledger::Totals& totals = poll.elsewhere.emplace();
    for (const auto& [key, amounts] : elsewhere->as_object()) totals[key] = amounts_in(amounts);
  }
  return poll;
}

boost::json::object encode(const Report& report) {
  boost::json::object object;
  visit_report(report,
               [&](const char* name, const auto& field) { object[name] = boost::json::value_from(field); });
  boost::json::array& accounts = object["accounts"].emplace_array();
  for (const auto& [account, amounts] : report.accounts) {
    accounts.push_back(
        boost::json::array{account.owner.project, boost::json::value_from(account.owner.principals),
                           boost::json::value_from(account.job), boost::json::value_from(amounts)});
  }
  return object;
}

Report decode_report(const boost::json::object& object) {
  Report report;
  visit_report(report, [&](const char* name, auto& field) { field = codec::field_or(object, name, field); });
  for (const boost::json::value& row : object.at("accounts").as_array()) {
    iam::Ledger::Account account{{boost::json::value_to<std::string>(row.at(0)),
                                  boost::json::value_to<std::vector<std::string>>(row.at(1))},
                                 boost::json::value_to<std::optional<std::string>>(row.at(2))};
    report.accounts.emplace_back(std::move(account), amounts_in(row.at(3)));
  }
  return report;
}

}  // namespace dsec::cluster
