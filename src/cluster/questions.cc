#include "cluster/questions.h"

#include <fmt/format.h>

#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>

#include "codec/json.h"

namespace dsec::cluster {
namespace {

using async::Task;

Task<> ask_one(Outcome& outcome, const Question& question, size_t& left, async::Event& is_over) {
  try {
    outcome.answer = co_await ask(outcome.link, question);
    if (!outcome.answer.refusal.empty()) outcome.answer.require_success();
  } catch (const std::exception&) {
    outcome.failure = current_error();
  }
  if (--left == 0) is_over.set();
}

}  // namespace

void Answer::require_success() const {
  if (!is_success()) throw codec::error_from(boost::json::parse(body));
}

boost::json::object Answer::object() const {
  require_success();
  return body.empty() ? boost::json::object() : std::move(boost::json::parse(body).as_object());
}

std::string head_of(const Question& question, const Link& link, std::optional<uint64_t> body_size) {
  const std::string framing =
      body_size ? fmt::format("Content-Length: {}", *body_size) : "Transfer-Encoding: chunked";
  return fmt::format("{} {} HTTP/1.1\r\n{}Dsec-Errand: node={} {}\r\n{}\r\n\r\n", question.method,
                     question.target, question.headers, link.node(), encode(question.errand), framing);
}

Task<Answer> ask(std::shared_ptr<Link> link, const Question& question) {
  const std::string head = head_of(question, *link, question.body.size());
  Call call(std::move(link));
  std::optional<async::Cancellation::Hook> hook;
  if (question.cancellation != nullptr) hook.emplace(*question.cancellation, [&call] { call.abort(); });
  co_await call.connect(question.is_probe);
  const bool is_sent = co_await call.send(head, question.body);
  if (is_sent) call.note_all_sent();
  Answer answer;
  answer.status = co_await call.read_status(question.method == "HEAD", question.patience);
  answer.content_type = call.header("Content-Type");
  answer.refusal = call.header(kRefusalHeader);
  answer.body = co_await call.read_whole_body(question.patience);
  co_return answer;
}

Task<boost::json::object> tell(std::shared_ptr<Link> link, const char* name,
                               const boost::json::object& message, async::Duration patience) {
  const Question question{
      .target = std::string("/link/") + name, .body = boost::json::serialize(message), .patience = patience};
  const Answer answer = co_await ask(std::move(link), question);
  co_return answer.object();
}

Task<std::vector<Outcome>> ask_all(async::Loop& loop, const std::vector<std::shared_ptr<Link>>& links,
                                   const Question& question) {
  std::vector<Outcome> outcomes(links.size());
  size_t left = links.size();
  async::Event is_over;
  for (size_t index = 0; index < links.size(); ++index) {
    outcomes[index].link = links[index];
    loop.spawn(ask_one(outcomes[index], question, left, is_over));
  }
  if (!links.empty()) co_await is_over.wait();
  co_return outcomes;
}

}  // namespace dsec::cluster
