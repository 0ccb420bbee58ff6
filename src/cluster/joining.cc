#include "cluster/joining.h"

#include <fmt/format.h>
#include <poll.h>

#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>
#include <set>

#include "base/clock.h"
#include "cluster/questions.h"
#include "cluster/shared_records.h"
#include "codec/json.h"

namespace dsec::cluster {
namespace {

constexpr size_t kMembersToGreet = 3;
constexpr std::chrono::seconds kGreetingPatience(2);

std::string id_in_format(const std::string& text) {
  const boost::json::object format = boost::json::parse(text).as_object();
  if (const auto version = codec::field_or<int64_t>(format, "version", 0); version > kFormat) {
    throw Error(
        Code::unreadable_data,
        fmt::format("the cluster's keys have format {}, and this dsec reads format {}; use a newer dsec",
                    version, kFormat));
  }
  if (const auto oldest = codec::field_or<int64_t>(format, "oldest_protocol", 0); oldest > kProtocol) {
    throw Error(Code::unsupported,
                fmt::format("this dsec speaks protocol {}, which is too old: the cluster needs "
                            "{} or later; use a newer dsec",
                            kProtocol, oldest));
  }
  return codec::field_or<std::string>(format, "id", {});
}

async::Task<> greet(Links& links, const Member& member, std::optional<Error>& failure) {
  const Question question{
      .method = "GET", .target = "/healthz", .patience = kGreetingPatience, .is_probe = true};
  try {
    const Answer answer = co_await ask(links.to(member), question);
    answer.require_success();
    failure.reset();
  } catch (const LinkFailure& error) {
    failure = Error(error.is_distrust ? Code::unauthenticated : Code::unavailable, error.what());
  } catch (const Error& error) {
    failure = error;
  }
}

void require_reachable(const Member& self) {
  const Fd socket = begin_connecting(self.address, self.port);
  pollfd query{.fd = socket.get(), .events = POLLOUT};
  if (socket && ::poll(&query, 1, std::chrono::milliseconds(kGreetingPatience).count()) > 0 &&
      query.revents == POLLOUT)
    return;
  throw Error(Code::invalid_argument,
              "this node is not reachable at " + self.place() +
                  "; give --advertise an address of this machine that its link listens on");
}

}  // namespace

std::string check_cluster(Etcd& etcd) {
  const std::optional<Etcd::Pair> format = etcd.get(kFormatKey);
  return format ? id_in_format(format->value) : "";
}

std::string found_or_check_cluster(Etcd& etcd, const std::string& id, const iam::Change& records) {
  if (std::string known = check_cluster(etcd); !known.empty()) return known;
  std::vector<Etcd::Transaction> transactions = transactions_for(records);
  if (transactions.empty()) transactions.emplace_back();
  const boost::json::object format{
      {"version", kFormat}, {"oldest_protocol", kProtocol}, {"id", id}, {"founded_at", unix_now()}};
  transactions.front().unchanged.emplace_back(kFormatKey, 0);
  transactions.front().writes.push_back({kFormatKey, boost::json::serialize(format)});
  for (const Etcd::Transaction& transaction : transactions) {
    if (!etcd.commit(transaction)) break;
  }
  return check_cluster(etcd);
}

std::optional<std::string> check_links(Etcd& etcd, const async::TlsContext& tls, const Member& self) {
  require_reachable(self);
  std::set<std::string> alive;
  for (const Etcd::Pair& pair : etcd.list(kAliveKeys).pairs) alive.insert(pair.key.substr(kAliveKeys.size()));
  async::Loop loop;
  Links links(loop, tls, 0);
  const auto greeted = [&](const Member& other) {
    std::optional<Error> failure;
    loop.run(greet(links, other, failure));
    return failure;
  };
  std::vector<Member> others;
  for (const Etcd::Pair& pair : etcd.list(kNodeKeys).pairs) {
    Member other = decode_member(pair.value);
    const bool has_id = other.id == self.id;
    const bool has_place = other.place() == self.place();
    if (has_id && !has_place && !greeted(other)) {
      throw Error(Code::invalid_argument, "another node of the cluster has the id " + self.id +
                                              ", so this data directory is a copy of its");
    }
    if (has_id || !alive.contains(other.id)) continue;
    if (has_place && !greeted(other))
      throw Error(Code::invalid_argument, self.place() + " is the address of the node " + other.id);
    if (!has_place) others.push_back(std::move(other));
  }
  std::ranges::stable_partition(others, [&](const Member& other) { return other.pool == self.pool; });
  std::optional<Error> distrust;
  for (const Member& other : std::span(others).first(std::min(others.size(), kMembersToGreet))) {
    const std::optional<Error> failure = greeted(other);
    if (!failure) return other.pool == self.pool ? std::optional(other.id) : std::nullopt;
    if (failure->code() == Code::unauthenticated) distrust = failure;
  }
  if (distrust) throw distrust->within("its certificate and the other nodes' are not of one authority");
  return std::nullopt;
}

}  // namespace dsec::cluster
