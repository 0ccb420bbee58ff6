#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "net/gateway/shared.h"

namespace dsec::net {

// One TCP connection or UDP exchange of a sandbox: whether it is allowed, and where it really goes.
class Flow {
 public:
  static constexpr size_t kMaxForOneSandbox = 1024;

  Flow(Shared& shared, std::shared_ptr<Link> link, const Ends& ends);
  Flow(const Flow&) = delete;
  Flow& operator=(const Flow&) = delete;
  virtual ~Flow();

  // Never throws.
  static async::Task<> live(std::unique_ptr<Flow> flow);

  // Cuts it unless the link's new policy would have let it begin as it did.
  void judge_again();
  void cut();
  void cut_if_to(const std::string& sandbox_id);

 protected:
  enum class Way : uint8_t { direct, through_proxy, to_sandbox, to_index, to_model, to_api };

  virtual async::Task<> carry() = 0;
  virtual void turn_away(Unreachable why) = 0;  // Tells the sandbox, unless the flow is already open.
  virtual void interrupt() = 0;

  void note(Refusal::Cause cause, std::string reason, const std::string& host = {});

  // These record a refusal, and cut the flow.
  void refuse(Refusal::Cause cause, std::string reason, const std::string& host = {});
  void give_up(int os_error);

  // Whether the client may go on, who has said that it wants this host. Refuses if not.
  bool accept_name(const std::string& claimed);

  Fd make_socket() const;

  Shared& shared_;
  const std::shared_ptr<Link> link_;
  const Ends ends_;
  const std::string name_;  // Empty if the sandbox gave a real address.
  const std::string host_;  // That name, or the address.

  // These hold from carry() on.
  Way way_ = Way::direct;
  std::vector<Endpoint> servers_;  // To try in turn.
  bool must_name_host_ = false;
  bool is_cut_ = false;

 private:
  Policy::Verdict judge() const;
  bool is_within_limits();
  async::Task<> find_way();
  async::Task<> look_up_servers(std::string host, uint16_t port);
  void keep_open_servers(const Grant& grant);
  void unlist();

  bool is_judged_ = false;
  std::string place_;  // Of its grant.
  std::string claimed_name_;
  std::vector<Address> real_addresses_;
};

}  // namespace dsec::net
