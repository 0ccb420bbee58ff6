#include "gateway/burst.h"

#include "api/body.h"
#include "api/messages.h"
#include "base/text.h"
#include "web/client.h"

namespace dsec::gateway {
namespace {

using async::Task;
using namespace std::chrono_literals;

constexpr auto kFindingLasts = 5s;
constexpr auto kCopyPatience = 6h;
constexpr size_t kMostFindings = 65536;

// Empty if it has none, or doesn't answer.
Task<std::string> digest_at(Hub& hub, bool in_burst_pool, const std::string& project,
                            const std::string& reference) {
  const std::shared_ptr<cluster::Peer> peer = hub.choose_in(in_burst_pool);
  if (peer == nullptr) co_return "";
  const cluster::Question question{.method = "GET",
                                   .target = "/v1/images/" + web::percent_encode(reference),
                                   .headers = "Dsec-Project: " + iam::shown(project) + "\r\n",
                                   .errand = hub.errand(),
                                   .patience = kFindingLasts};
  try {
    const cluster::Answer answer = co_await cluster::ask(peer->link, question);
    co_return codec::field_or<std::string>(answer.object(), "digest", {});
  } catch (const Error&) {
    co_return "";
  }
}

Task<> copy_image(Visit& visit, const std::string& reference, bool is_outward) {
  const std::shared_ptr<cluster::Peer> copier = co_await visit.hub.any_node();
  const boost::json::object message{
      {"project", visit.caller.project()}, {"image", reference}, {"outward", is_outward}};
  co_await cluster::tell(copier->link, "copy", message, kCopyPatience);
  visit.question.errand.images_version = ++visit.hub.images_version;
}

}  // namespace

Task<bool> Burst::has_images(Hub& hub, const std::string& project,
                             const std::vector<std::string>& references) {
  for (const std::string& reference : references) {
    if (findings_.size() >= kMostFindings) findings_.clear();
    std::shared_ptr<Finding>& known = findings_[project + ' ' + reference];
    const bool is_good = known && known->images_version == hub.images_version &&
                         (!known->is_known.is_set() || async::Clock::now() < known->asked_at + kFindingLasts);
    if (!is_good) known = std::make_shared<Finding>();
    const std::shared_ptr<Finding> finding = known;
    if (!is_good) {
      finding->images_version = hub.images_version;
      const std::string copied = co_await digest_at(hub, true, project, reference);
      std::string original;
      if (!copied.empty()) original = co_await digest_at(hub, false, project, reference);
      finding->is_there = !copied.empty() && copied == original;
      finding->is_known.set();
    }
    co_await finding->is_known.wait();
    if (!finding->is_there) co_return false;
  }
  co_return true;
}

Task<> provide_tests(Visit& visit, const cluster::Peer& peer) {
  co_await visit.read_body(api::kMostJsonBytes);
  const boost::json::value field = visit.field_in_body("tests");
  if (!field.is_string()) co_return;
  const std::string tests(field.get_string());
  const std::vector<std::string> references{tests};
  const bool is_there = co_await visit.hub.burst.has_images(visit.hub, visit.caller.project(), references);
  if (is_there) co_return;

  // With the caller's own rights, so that it copies nothing that it couldn't use. The node then says why not.
  cluster::Question question = visit.question;
  question.method = "GET";
  question.body.clear();
  question.target = "/v1/sandboxes/" + web::percent_encode(visit.subject());
  const cluster::Answer sandbox = co_await cluster::ask(peer.link, question);
  if (sandbox.status == 404) co_return;
  question.target = "/v1/images/" + web::percent_encode(tests);
  const std::shared_ptr<cluster::Peer> keeper = co_await visit.hub.any_node();
  const cluster::Answer answer = co_await cluster::ask(keeper->link, question);
  if (answer.status >= 500) answer.require_success();
  try {
    if (answer.is_success()) co_await copy_image(visit, tests, true);
  } catch (const Error& error) {
    throw error.within("copying the tests to the burst pool").blamed_on(Fault::platform);
  }
}

Task<> pack_in_burst_pool(Visit& visit, const cluster::Peer& peer) {
  co_await visit.read_body(api::kMostJsonBytes);
  const boost::json::value field = visit.field_in_body("name");
  const std::string name(field.is_string() ? field.get_string().c_str() : "");
  const cluster::Answer answer = co_await cluster::ask(peer.link, visit.question);
  try {
    if (answer.is_success()) co_await copy_image(visit, name, false);
  } catch (const Error& error) {
    throw error.within("copying the image from the burst pool").blamed_on(Fault::platform);
  }
  co_await visit.answer_with(answer);
}

}  // namespace dsec::gateway
