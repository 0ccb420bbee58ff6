#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "async/io.h"
#include "base/error.h"
#include "base/units.h"
#include "http/exchange.h"
#include "journal/entry.h"

namespace dsec::api {

inline constexpr std::string_view kFramesType = "application/vnd.dsec.stream";
inline constexpr std::string_view kLinesType = "application/jsonl";
inline constexpr std::string_view kCollectedType = "application/json";  // With stdout and stderr in it.
inline constexpr size_t kMaxFrameBytes = kMiB;

// One response: JSON, bytes as they come, or the frames that docs/openapi.yaml describes.
class Reply {
 public:
  // While one lives, all but an error is also put into an outcome.
  class Copy {
   public:
    enum class Excess { is_dropped, is_refused };

    Copy(Reply& reply, journal::Outcome& outcome, uint64_t most_bytes, Excess excess);
    Copy(const Copy&) = delete;
    Copy& operator=(const Copy&) = delete;
    ~Copy() { reply_.copies_.pop_back(); }

    std::function<async::Task<>()> before_end;  // When it is whole, and the client doesn't know yet.

   private:
    friend class Reply;

    Reply& reply_;
    journal::Outcome& outcome_;
    uint64_t most_bytes_;
    Excess excess_;
  };

  explicit Reply(http::Exchange& exchange) : exchange_(exchange) {}

  async::Task<> json(int status, std::string body);
  async::Task<> no_content();
  async::Task<> bytes(std::string_view content_type, std::string_view body);
  async::Task<> collected(const boost::json::object& object, std::string_view output,
                          std::string_view error_output);

  // What another reply's copy has, as that type. Empty is for JSON alone.
  async::Task<> repeat(const journal::Outcome& outcome, std::string_view content_type);

  // For a stream: choose its type, write to the outputs, and finish. Only frames have `ending`.
  void stream_as(std::string_view content_type) { content_type_ = content_type; }
  async::Output& data() { return data_; }
  async::Output& error_output() { return error_output_; }
  async::Task<> finish(std::string_view ending = "{}") { return send(Kind::ending, ending); }

  // JSON that tells of the data to follow.
  async::Task<> preface(std::string_view text) { return send(Kind::preface, text); }

  // Tells the client as well as what was already sent allows. Here alone do errors become statuses.
  async::Task<> fail(const Error& error);

 private:
  enum class Kind : char { data = 1, error_output = 2, ending = 3, error = 4, preface = 5 };

  class Channel : public async::Output {
   public:
    Channel(Reply& reply, Kind kind) : reply_(reply), kind_(kind) {}
    async::Task<> write(std::string_view bytes) override { return reply_.send(kind_, bytes); }

   private:
    Reply& reply_;
    Kind kind_;
  };

  async::Task<> send(Kind kind, std::string_view bytes);

  void copy(journal::Bytes journal::Outcome::* part, std::string_view bytes);
  async::Task<> end_copies(int status);

  http::Exchange& exchange_;
  std::vector<Copy*> copies_;
  std::string_view content_type_;
  Channel data_{*this, Kind::data};
  Channel error_output_{*this, Kind::error_output};
};

}  // namespace dsec::api
