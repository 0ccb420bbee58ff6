#pragma once

#include "async/tls.h"
#include "cluster/etcd.h"
#include "cluster/member.h"
#include "iam/records.h"

// What a process checks before it takes part. These block, and throw Code::unavailable while etcd is away.
// Any other error is one that no new start will cure.
namespace dsec::cluster {

// Gives the cluster's id, or nothing if etcd has none yet.
std::string check_cluster(Etcd& etcd);

// The same, but it founds one if need be, with that id and those records.
std::string found_or_check_cluster(Etcd& etcd, const std::string& id, const iam::Change& records);

// That the others could reach this node, which is listening, that they take its certificate, and that none
// has its id or address. Gives a node of its pool that answers, if there is one.
std::optional<std::string> check_links(Etcd& etcd, const async::TlsContext& tls, const Member& self);

}  // namespace dsec::cluster
