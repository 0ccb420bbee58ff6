#pragma once

#include <string>
#include <vector>

#include "net/grant.h"

namespace dsec::net {

// What one sandbox may reach. It knows nothing of the host, whose own addresses its user must rule out.
class Policy {
 public:
  struct Verdict {
    const Grant* grant = nullptr;  // Null after a refusal. It lives as long as the policy.
    std::string refusal;

    explicit operator bool() const { return grant != nullptr; }
  };

  // The first that covers an address decides. With none, it is refused.
  struct Row {
    enum class Effect : uint8_t { forbids, closes, hides, opens };  // It hides a private range.

    Range range;
    Ports ports;
    Effect effect = Effect::forbids;
    size_t grant = 0;
    std::string_view what;  // That which it closes.
  };

  Policy() = default;
  Policy(std::vector<Grant> grants, const std::vector<Range>& closed_by_node);

  const std::vector<Row>& rows() const { return rows_; }

  Verdict judge(const Endpoint& address, Protocol protocol) const;
  Verdict judge(const std::string& name, uint16_t port, Protocol protocol) const;
  Verdict judge_lookup(const std::string& name) const;

  // Of an address that a name resolved to, which `grant` allowed.
  Verdict judge_resolved(const Grant& grant, const Endpoint& address, Protocol protocol) const;

  // The refusal, if a rule says False to the name itself.
  std::string forbiddance(const std::string& name, uint16_t port, Protocol protocol) const;
  bool forbids_names() const;

 private:
  const Row* find_row(const Endpoint& address, Protocol protocol) const;
  Verdict verdict_of(const Row& row) const;
  const Grant* best_allowance(const std::string& name, const std::function<bool(const Ports&)>& fits) const;
  const Grant* find_denial(const std::string& name, const std::function<bool(const Ports&)>& fits) const;

  std::vector<Grant> grants_;
  std::vector<Row> rows_;
};

// Whether the grant opens only such connections as begin by naming the host.
bool needs_naming(const Grant& grant);

}  // namespace dsec::net
