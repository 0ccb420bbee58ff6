#include "node/setting.h"

#include "base/error.h"
#include "net/cutoff.h"

namespace dsec::node {
namespace {

// Docker lets either half of USER:GROUP be empty.
std::string user_of(std::string user) {
  if (user.ends_with(':')) user.pop_back();
  return user.empty() || user.starts_with(':') ? "root" + user : user;
}

void add_unless_asked_for(Setting& setting, const SandboxSpec& spec, const Strings& variables) {
  for (const auto& [name, value] : variables) {
    if (!spec.env.contains(name)) setting.env[name] = value;
  }
}

}  // namespace

Strings variables_of(const image::Defaults& defaults) {
  Strings variables;
  for (const std::string& pair : defaults.env) {
    const size_t equals = pair.find('=');
    if (equals == std::string::npos || equals == 0) continue;
    variables[pair.substr(0, equals)] = pair.substr(equals + 1);  // The last of a name stands.
  }
  return variables;
}

Setting setting_of(const image::Defaults& defaults) {
  Setting setting{.user = user_of(defaults.user),
                  .env = variables_of(defaults),
                  .workdir = (defaults.workdir.starts_with('/') ? "" : "/") + defaults.workdir};
  try {
    validate(SandboxSpec{.container_image = "base",
                         .init_user = setting.user,
                         .env = setting.env,
                         .workdir = setting.workdir});
  } catch (const Error& error) {
    throw Error(Code::invalid_image, error.what())
        .within("the base image's USER, ENV or WORKDIR can't be used");
  }
  return setting;
}

Setting settle(const SandboxSpec& spec, const Setting& inherited) {
  Setting setting{spec.init_user.value_or(inherited.user), spec.env,
                  spec.workdir.value_or(inherited.workdir)};
  setting.env.insert(inherited.env.begin(), inherited.env.end());  // This keeps what is there.
  return setting;
}

void point_at_index(Setting& setting, const SandboxSpec& spec) {
  const std::string url = std::string("http://") + net::kIndexHost + "/simple/";
  add_unless_asked_for(setting, spec,
                       {{"PIP_INDEX_URL", url},
                        {"PIP_TRUSTED_HOST", net::kIndexHost},
                        {"UV_DEFAULT_INDEX", url},
                        {"UV_INDEX_URL", url}});
}

// Clients won't start without a key.
void point_at_relay(Setting& setting, const SandboxSpec& spec) {
  const std::string url = std::string("http://") + net::kModelHost;
  add_unless_asked_for(setting, spec,
                       {{"DSEC_MODEL_URL", url},
                        {"OPENAI_BASE_URL", url + "/v1"},
                        {"OPENAI_API_BASE", url + "/v1"},
                        {"OPENAI_API_KEY", "none"},
                        {"ANTHROPIC_BASE_URL", url},
                        {"ANTHROPIC_API_KEY", "none"}});
}

}  // namespace dsec::node
