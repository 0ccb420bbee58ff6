#pragma once

#include <boost/json/fwd.hpp>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "image/store.h"
#include "node/node.h"
#include "oci/pull_request.h"
#include "tree/entry.h"
#include "wire/messages.h"

// The JSON of docs/openapi.yaml.
namespace dsec::api {

// JSON holds only UTF-8; names in a sandbox can be any bytes.
boost::json::value as_text(std::string_view bytes);

inline constexpr int64_t kMaxCollectedBytes = 16 * kMiB;  // Of each output, in a reply that is no stream.

boost::json::object object_of(const wire::Exit& exit);
boost::json::object object_of_files(const std::map<std::string, std::string>& files);  // In base64.

node::Creation parse_sandbox_request(std::string_view text);

std::string to_json(const Error& error);
std::string to_json(const node::SandboxInfo& info);
std::string to_json(const std::vector<node::SandboxInfo>& infos);
// These three name images as the project `viewer` would.
std::string to_json(const image::Image& image, const std::string& viewer);
std::string to_json(const std::vector<image::Image>& images, const std::string& viewer);
std::string to_json(const oci::Pulled& pulled, const std::string& viewer);

std::string to_json(const store::Collected& collected);
std::string to_json(const tree::Entry& entry);
std::string to_json(const std::vector<tree::Entry>& entries);
std::string to_json(const wire::ProcessInfo& info);
std::string to_json(const std::vector<wire::ProcessInfo>& infos);
std::string to_json(const wire::Offsets& offsets);
std::string to_json(const wire::Exit& exit);
std::string to_json(const wire::Exit& exit, std::string_view output, std::string_view error_output);

}  // namespace dsec::api
