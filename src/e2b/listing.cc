#include <boost/url/parse_query.hpp>
#include <boost/url/pct_string_view.hpp>

#include "base/moment.h"
#include "base/text.h"
#include "e2b/pages.h"
#include "e2b/routes.h"

namespace dsec::e2b {
namespace {

// The SDK escapes each name and value, and then makes a query of them.
std::vector<std::string> labels_in(const std::string& metadata) {
  const auto pairs = boost::urls::parse_query(metadata);
  if (!pairs) throw Error(Code::invalid_argument, "metadata must be a query, not " + quote(metadata));
  const auto unescape = [](const std::string& once) {
    const auto again = boost::urls::make_pct_string_view(once);
    return again ? again->decode() : once;
  };
  std::vector<std::string> labels;
  for (const auto& pair : *pairs) {
    if (!pair.key.empty())
      labels.push_back(unescape(pair.key.decode()) + '=' + unescape(pair.value.decode()));
  }
  return labels;
}

double parse_start(const std::string& text) {
  if (text.empty()) return 0;
  if (const std::optional<double> moment = parse_moment(text)) return *moment;
  throw Error(Code::invalid_argument, "startedAfter must be a time in RFC 3339, not " + quote(text));
}

struct Sieve {
  explicit Sieve(const Visit& visit)
      : template_name(visit.query("template")), started_after(parse_start(visit.query("startedAfter"))) {
    const std::string states = visit.query("state");
    takes_running = takes_paused = states.empty();
    for (const std::string_view state : split(states, ',')) {
      if (!state.empty() && state != "running" && state != "paused")
        throw Error(Code::invalid_argument, "state must be running or paused, not " + quote(state));
      (state == "paused" ? takes_paused : takes_running) = true;
    }
  }

  bool passes(const Sandbox& sandbox) const {
    constexpr double kRounding = 1e-6;  // Of a start that a client was told.
    return sandbox.is_e2bs() && sandbox.is_live() && (sandbox.is_paused() ? takes_paused : takes_running) &&
           (template_name.empty() || template_name == sandbox.terms.template_name) &&
           sandbox.created_at() + kRounding >= started_after;
  }

  std::string template_name;
  double started_after;
  bool takes_running = true;
  bool takes_paused = true;
};

}  // namespace

Task<> list_sandboxes(Visit& visit) {
  visit.allow_queries({"metadata", "state", "template", "startedAfter", "order", "limit", "nextToken"});
  const Sieve sieve(visit);
  const std::vector<std::string> labels = labels_in(visit.query("metadata"));
  json::array infos = co_await foreign::list_sandboxes(visit.api, labels);
  std::vector<Listed> listed;
  for (json::value& info : infos) {
    const Sandbox sandbox(std::move(info.as_object()));
    if (sieve.passes(sandbox)) listed.push_back({sandbox.created_at(), sandbox.id(), sandbox.as_detail()});
  }
  co_await answer_page(visit, std::move(listed));
}

}  // namespace dsec::e2b
