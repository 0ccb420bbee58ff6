#include "cluster/member.h"

#include <fmt/format.h>

#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>
#include <boost/json/value_from.hpp>

#include "codec/json.h"

namespace dsec::cluster {
namespace {

constexpr std::string_view kIdPrefix = "sb-";

void visit_member(Member& member, const auto& visit) {
  visit("id", member.id);
  visit("address", member.address);
  visit("port", member.port);
  visit("pool", member.pool);
  visit("version", member.version);
  visit("protocol", member.protocol);
  visit("labels", member.labels);
  visit("projects", member.projects);
  visit("backends", member.backends);
  visit("gpus", member.gpus);
  visit("gpu_sharers", member.gpu_sharers);
  visit("cores", member.cores);
  visit("memory_mb", member.memory_mb);
  visit("capacity", member.capacity);
  visit("seen_at", member.seen_at);
}

size_t second_dash_in(std::string_view id) {
  return id.starts_with(kIdPrefix) ? id.find('-', kIdPrefix.size()) : std::string_view::npos;
}

}  // namespace

std::string Member::place() const {
  return address.find(':') == std::string::npos ? fmt::format("{}:{}", address, port)
                                                : fmt::format("[{}]:{}", address, port);
}

std::string encode(Member member) {
  boost::json::object object;
  visit_member(member,
               [&](const char* name, const auto& field) { object[name] = boost::json::value_from(field); });
  return boost::json::serialize(object);
}

Member decode_member(std::string_view text) {
  const boost::json::object object = boost::json::parse(text).as_object();
  Member member;
  visit_member(member, [&](const char* name, auto& field) { field = codec::field_or(object, name, field); });
  return member;
}

std::string_view birth_node_of(std::string_view id) {
  const size_t dash = second_dash_in(id);
  return dash == std::string_view::npos ? "" : id.substr(kIdPrefix.size(), dash - kIdPrefix.size());
}

std::string_view digest_in(std::string_view id) {
  const size_t dash = second_dash_in(id);
  return dash == std::string_view::npos ? "" : id.substr(dash + 1);
}

std::string id_of(std::string_view node, std::string_view digest) {
  return fmt::format("{}{}-{}", kIdPrefix, node, digest);
}

}  // namespace dsec::cluster
