#include "node/file_loan.h"

#include <sys/stat.h>

#include <array>

#include "node/descriptor_call.h"
#include "node/requests.h"

namespace dsec::node {

using async::Task;
using wire::Type;

constexpr async::Duration kLongestLoan = std::chrono::hours(1);

Task<> lend_file(Call& call, const FileSpec& spec, bool for_writing,
                 const std::function<Task<async::Stream*>()>& accept) {
  validate(spec);
  if (call.sandbox().record().spec.is_vm()) throw Error(Code::unsupported, "a VM lends no file");
  const Setting setting = co_await call.setting();
  wire::FileRequest request = make_file_request(setting, spec);
  request.has_disk_limit = call.sandbox().record().spec.has_own_disk();
  request.lends = true;
  const Attempt attempt{.type = for_writing ? Type::write_file : Type::read_file,
                        .user = request.user,
                        .path = request.path,
                        .level = 3};
  co_await call.prepare(attempt);

  DescriptorCall agent(call);
  auto opening = agent.ask(attempt.type, wire::encode(request));
  DescriptorCall::Reply opened = co_await std::move(opening);
  if (opened.failure) co_await call.fail(*opened.failure);
  struct stat status{};
  if (::fstat(opened.descriptor.get(), &status) < 0 || !S_ISREG(status.st_mode))
    throw Error(Code::internal, "the agent sent no regular file");

  async::Stream* client = nullptr;
  std::array<char, 1> answer{};
  try {
    client = co_await accept();
    co_await client->offer_descriptor(opened.descriptor.get());
    opened.descriptor.reset();
    co_await client->read_some(answer, kLongestLoan);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the agent must still hear that it was given up.
  }
  auto closing = agent.ask(answer[0] == 'y' ? Type::done : Type::failure);
  const DescriptorCall::Reply closed = co_await std::move(closing);
  if (closed.failure || answer[0] != 'y') co_return;
  call.throw_if_ended();
  co_await call.note_success();
  std::array<std::string_view, 1> verdict{"y"};
  co_await client->write(verdict);
}

}  // namespace dsec::node
