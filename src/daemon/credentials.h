#pragma once

#include <filesystem>
#include <string>
#include <vector>

// The secrets in a data directory. Each is made when it is first wanted, and a crash never leaves half of
// one.
namespace dsec::daemon {

// From admin.token, which an operator may also write. No error shows any of it.
std::string ensure_admin_token(const std::string& data_dir);
std::string read_admin_token(const std::string& path, std::string_view advice = {});

// The file is whole and on the disk, or as it was.
void publish(const std::filesystem::path& path, std::string_view text, mode_t mode);

struct TlsFiles {
  std::string certificate;
  std::string key;
};

// In tls/. A new certificate names this machine and `hosts`; an old one that lacks one of them is warned of.
TlsFiles ensure_self_signed_certificate(const std::string& data_dir, const std::vector<std::string>& hosts);

}  // namespace dsec::daemon
