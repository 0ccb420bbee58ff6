#pragma once

#include <cstdint>
#include <string>

// The keys in etcd, under the cluster's prefix. docs/cluster.md has their values.
namespace dsec::cluster {

inline constexpr int64_t kFormat = 1;    // Of all these.
inline constexpr int64_t kProtocol = 1;  // Of the link, whose messages otherwise only gain fields.

inline constexpr const char* kFormatKey = "format";
inline constexpr const char* kRecordsVersionKey = "iam-version";  // Written with each change of the records.

// Each is followed by an id.
inline const std::string kNodeKeys = "nodes/";
inline const std::string kAliveKeys = "alive/";
inline const std::string kDrainingKeys = "draining/";
inline const std::string kGatewayKeys = "gateways/";
inline const std::string kMovedKeys = "moved/";
inline const std::string kRecordKeys = "iam/";

}  // namespace dsec::cluster
