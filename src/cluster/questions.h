#pragma once

#include <boost/json/object.hpp>

#include "cluster/errand.h"
#include "cluster/link.h"

// Calls on a link whose request and response both fit into memory.
namespace dsec::cluster {

inline constexpr std::chrono::seconds kUsualPatience(30);

struct Question {
  std::string method = "POST";
  std::string target;
  std::string headers;  // Whole lines. With no Authorization it is the administrator's.
  std::string body;
  Errand errand;
  async::Duration patience = kUsualPatience;
  bool is_probe = false;
  async::Cancellation* cancellation = nullptr;
};

struct Answer {
  int status = 0;
  std::string content_type;
  std::string refusal;
  std::string body;

  bool is_success() const { return status / 100 == 2; }
  void require_success() const;        // Throws the node's error.
  boost::json::object object() const;  // Likewise.
};

// With no size, the body comes in chunks.
std::string head_of(const Question& question, const Link& link, std::optional<uint64_t> body_size);

async::Task<Answer> ask(std::shared_ptr<Link> link, const Question& question);

// One of the link's own calls, under /link/. It throws the node's error too.
async::Task<boost::json::object> tell(std::shared_ptr<Link> link, const char* name,
                                      const boost::json::object& message,
                                      async::Duration patience = kUsualPatience);

// All at once. Each has an answer or a failure.
struct Outcome {
  std::shared_ptr<Link> link;
  Answer answer;
  std::optional<Error> failure;
};
async::Task<std::vector<Outcome>> ask_all(async::Loop& loop, const std::vector<std::shared_ptr<Link>>& links,
                                          const Question& question);

}  // namespace dsec::cluster
