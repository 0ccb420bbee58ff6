#include "api/creations.h"

#include <boost/json/parse.hpp>

#include "api/guard.h"
#include "api/messages.h"
#include "base/text.h"

namespace dsec::api {
namespace {

// The values of its environment may be secrets, which not even `info` shows.
boost::json::object as_logged(std::string_view text) {
  boost::json::object arguments = boost::json::parse(without_bom(text)).as_object();
  for (const char* const name : {"key", "timeout"}) arguments.erase(name);
  if (boost::json::value* const env = arguments.if_contains("env"); env != nullptr && env->is_object()) {
    for (auto& variable : env->get_object()) variable.value() = nullptr;
  }
  return arguments;
}

}  // namespace

async::Task<node::Creation> plan_creation(iam::Caller& caller, node::ImageAccess& images,
                                          std::string_view text) {
  node::Creation creation = parse_sandbox_request(text);
  creation.spec.job = caller.job_for(creation.spec.job);
  const iam::Place place{caller.project(), creation.spec.job};
  caller.require(Right::sandbox_create, place);
  require_right_to(creation.spec.network_rules, caller, place);
  if (creation.course.deadline && creation.course.deadline->pauses)
    caller.require(Right::sandbox_pause, place);
  validate(creation.spec);
  const std::vector<std::string> references = creation.spec.images();
  creation.images = co_await images.find(references);
  creation.owner = caller.as_owner();
  creation.arguments = as_logged(text);
  creation.rollout = caller.rollout();
  creation.is_by_worker = caller.confinement().has_value();
  co_return creation;
}

}  // namespace dsec::api
