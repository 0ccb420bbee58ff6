#pragma once

#include <set>
#include <string>

namespace dsec::daemon {

struct SelfSigned {
  std::string certificate;  // Both in PEM.
  std::string key;
};

// For a server with these names and addresses. It is no authority, so trusting it trusts that server alone.
SelfSigned make_self_signed(const std::set<std::string>& hosts);

// Of a PEM certificate.
bool is_valid_for(const std::string& certificate, const std::string& host);

}  // namespace dsec::daemon
