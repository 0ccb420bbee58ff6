#include "cli/output.h"

#include <fmt/format.h>

#include "cli/answers.h"

namespace dsec::cli {

std::string Output::query() const {
  return fmt::format("stdout_offset={}&stderr_offset={}", stdout_offset, stderr_offset);
}

void Output::skip_to(const boost::json::value& preface) {
  const uint64_t before = stdout_offset + stderr_offset;
  stdout_offset = preface.at("stdout_offset").to_number<uint64_t>();
  stderr_offset = preface.at("stderr_offset").to_number<uint64_t>();
  if (const uint64_t now = stdout_offset + stderr_offset; now > before) {
    report(format_bytes(now - before) + " of output were dropped while nobody was reading");
  }
}

int Output::pass_on(FrameReader& frames, Output from) {
  while (const auto frame = frames.next()) {
    const auto offset = frame->is_stderr ? &Output::stderr_offset : &Output::stdout_offset;
    const std::string_view fresh =
        frame->data.substr(std::min<uint64_t>(this->*offset - from.*offset, frame->data.size()));
    (frame->is_stderr ? print_to_stderr : print)(fresh);
    from.*offset += frame->data.size();
    this->*offset += fresh.size();
  }
  const boost::json::value& exit = frames.ending();
  const std::string outcome = text_at(exit, "outcome");
  if (outcome == "timed_out") report("the command timed out");
  if (outcome == "out_of_memory") report("the command ran out of memory");
  if (exit.at("truncated").as_bool()) report("the output was cut at --max-output");
  return exit.at("exit_code").to_number<int>();
}

}  // namespace dsec::cli
