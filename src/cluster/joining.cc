#include "cluster/joining.h"

#include <fmt/format.h>
#include <poll.h>

#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>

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
  const Question question{.method = "GET", .target = "/healthz", .patience = kGreetingPatience};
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

void check_links(Etcd& etcd, const async::TlsContext& tls, const Member& self) {
  require_reachable(self);
  const Etcd::Listing alive = etcd.list(kAliveKeys);
  async::Loop loop;
  Links links(loop, tls, 0);
  const auto greeted = [&](const std::string& id) -> std::optional<Error> {
    const std::optional<Etcd::Pair> stored = etcd.get(kNodeKeys + id);
    std::optional<Error> failure = Error(Code::unavailable, "it is not asked");
    if (!stored) return failure;
    const Member other = decode_member(stored->value);
    if (other.place() != self.place()) loop.run(greet(links, other, failure));
    return failure;
  };
  if (!greeted(self.id)) {
    throw Error(Code::invalid_argument, "another node of the cluster has the id " + self.id +
                                            ", so this data directory is a copy of its");
  }
  std::optional<Error> distrust;
  for (const Etcd::Pair& pair : std::span(alive.pairs).first(std::min(alive.pairs.size(), kMembersToGreet))) {
    const std::optional<Error> failure = greeted(pair.key.substr(kAliveKeys.size()));
    if (!failure) return;
    if (failure->code() == Code::unauthenticated) distrust = failure;
  }
  if (distrust) throw distrust->within("its certificate and the other nodes' are not of one authority");
}

}  // namespace dsec::cluster
