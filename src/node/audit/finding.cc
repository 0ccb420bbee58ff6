#include "node/audit/finding.h"

#include <fmt/format.h>

#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>
#include <boost/json/value_to.hpp>
#include <boost/nowide/utf/convert.hpp>

#include "net/protocol.h"

namespace dsec::node {
namespace {

std::string as_utf8(std::string_view bytes) {
  return boost::nowide::utf::convert_string<char>(bytes.data(), bytes.data() + bytes.size());
}

std::string text_at(const boost::json::value& object, const char* name) {
  return std::string(object.at(name).as_string());
}

}  // namespace

std::string findings_to_json(const std::vector<Finding>& findings) {
  boost::json::array list;
  for (const auto& [kind, subject, detail, count] : findings)
    list.push_back(
        {{"kind", kind}, {"subject", as_utf8(subject)}, {"detail", as_utf8(detail)}, {"count", count}});
  return boost::json::serialize(list);
}

std::vector<Finding> findings_from_json(std::string_view list) {
  std::vector<Finding> findings;
  const boost::json::value parsed = boost::json::parse(list);
  for (const boost::json::value& each : parsed.as_array()) {
    findings.push_back({text_at(each, "kind"), text_at(each, "subject"), text_at(each, "detail"),
                        each.at("count").to_number<uint64_t>()});
  }
  return findings;
}

std::vector<Finding> findings_from_refusals(std::string_view list) {
  std::vector<Finding> findings;
  const boost::json::value parsed = boost::json::parse(list);
  for (const boost::json::value& each : parsed.as_array()) {
    Finding finding{"connection", text_at(each, "host"), text_at(each, "reason"),
                    each.at("count").to_number<uint64_t>()};
    if (each.at("cause") == "unreachable") continue;
    if (each.at("cause") == "limit") {
      finding.kind = "limit";
      finding.subject = "network";
    } else if (each.at("protocol") == "dns") {
      finding.kind = "name";
    } else if (each.at("protocol") == "pypi") {
      finding.kind = "package";
    } else if (!each.at("port").is_null()) {
      finding.subject += fmt::format(":{}/{}", each.at("port").to_number<int>(), text_at(each, "protocol"));
    }
    findings.push_back(std::move(finding));
  }
  if (parsed.as_array().size() >= net::kMostRefusals)
    findings.push_back({"unlisted", "connection", "the record of refusals is full"});
  return findings;
}

}  // namespace dsec::node
