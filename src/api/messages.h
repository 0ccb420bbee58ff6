#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "codec/fields.h"
#include "codec/json.h"
#include "image/store.h"
#include "node/audit/changed_files.h"
#include "node/node.h"
#include "oci/pull_request.h"
#include "reward/verify.h"
#include "tree/entry.h"
#include "wire/messages.h"

// The JSON of docs/openapi.yaml.
namespace dsec::api {

using codec::as_text;
using codec::Fields;

inline constexpr int64_t kMaxCollectedBytes = 16 * kMiB;  // Of each output, in a reply that is no stream.

boost::json::object object_of(const wire::Exit& exit);
boost::json::object object_of_files(const std::map<std::string, std::string>& files);  // In base64.

node::Creation parse_sandbox_request(std::string_view text);
reward::VerifySpec parse_verification(std::string_view text, std::optional<std::string>& tests);

// Those of a command that a grading and a rollout have too.
void take_command_fields(Fields& fields, node::CommandSpec& command);

void take_streams(Fields& fields, node::CommandSpec& spawned);
std::optional<node::Deadline> take_deadline(Fields& fields);

std::string to_json(const Error& error);
std::string to_json(const node::SandboxInfo& info);
std::string to_json(const std::vector<node::SandboxInfo>& infos);
// These three name images as the project `viewer` would.
std::string to_json(const image::Image& image, const std::string& viewer);
std::string to_json(const std::vector<image::Image>& images, const std::string& viewer);
std::string to_json(const oci::Pulled& pulled, const std::string& viewer);

std::string to_json(const store::Collected& collected);
std::string to_json(const node::ChangedFiles& files);
std::string to_json(const tree::Entry& entry);
std::string to_json(const std::vector<tree::Entry>& entries);
std::string to_json(const wire::ProcessInfo& info);
std::string to_json(const std::vector<wire::ProcessInfo>& infos);
std::string to_json(const wire::Offsets& offsets);
std::string to_json(const wire::Exit& exit);

}  // namespace dsec::api
