#include "daemon/credentials.h"

#include <fcntl.h>
#include <ifaddrs.h>
#include <netdb.h>
#include <spdlog/spdlog.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <filesystem>

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"
#include "daemon/self_signed.h"

namespace dsec::daemon {
namespace {

constexpr size_t kMinTokenBytes = 16;
constexpr size_t kMaxTokenBytes = 1024;

// A link whose target is missing is an operator's secret that has not arrived, and must not be replaced.
bool is_missing(const std::string& path) {
  return !std::filesystem::exists(std::filesystem::symlink_status(path));
}

std::set<std::string> names_of_this_machine() {
  std::set<std::string> names{"localhost", "127.0.0.1", "::1"};
  std::array<char, NI_MAXHOST> text{};
  if (::gethostname(text.data(), text.size()) == 0 && text[0] != '\0') names.insert(text.data());
  ifaddrs* first = nullptr;
  check(::getifaddrs(&first), "list this machine's addresses");
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(first, ::freeifaddrs);
  for (const ifaddrs* each = first; each != nullptr; each = each->ifa_next) {
    // This skips the other families. A link-local address comes with "%interface", and is no use in a URL.
    if (::getnameinfo(each->ifa_addr, sizeof(sockaddr_in6), text.data(), text.size(), nullptr, 0,
                      NI_NUMERICHOST) == 0 &&
        std::string_view(text.data()).find('%') == std::string_view::npos) {
      names.insert(text.data());
    }
  }
  return names;
}

}  // namespace

void publish(const std::filesystem::path& path, std::string_view text, mode_t mode) {
  const std::string draft = path.string() + ".new";
  ::unlink(draft.c_str());
  const Fd file = open_at(AT_FDCWD, draft, O_WRONLY | O_CREAT | O_EXCL, mode);
  write_all(file.get(), text);
  check(::fsync(file.get()), "write " + draft);
  check(::rename(draft.c_str(), path.c_str()), "rename " + draft);
  check(::fsync(open_at(AT_FDCWD, path.parent_path(), O_RDONLY).get()), "store " + path.string());
}

std::string ensure_admin_token(const std::string& data_dir) {
  const std::string path = data_dir + "/admin.token";
  if (is_missing(path)) {
    publish(path, "dsec_" + random_hex(32) + "\n", 0600);
    spdlog::info("made the administrator's token, in {}", path);
  }
  return read_admin_token(path, "; remove the file to have a new one made");
}

std::string read_admin_token(const std::string& path, std::string_view advice) {
  std::string token(trim(without_bom(read_file_at(AT_FDCWD, path))));
  if (token.size() < kMinTokenBytes || token.size() > kMaxTokenBytes ||
      !std::ranges::all_of(token, [](char byte) { return byte > ' ' && byte <= '~'; })) {
    throw Error(Code::invalid_argument,
                fmt::format("{} must hold one token of {} to {} ASCII characters and no space, in UTF-8{}",
                            path, kMinTokenBytes, kMaxTokenBytes, advice));
  }
  using std::filesystem::perms;
  if ((std::filesystem::status(path).permissions() & perms::others_read) != perms::none) {
    spdlog::warn("{0} has a mode that lets anyone read it; run: chmod 600 {0}", path);
  }
  return token;
}

TlsFiles ensure_self_signed_certificate(const std::string& data_dir, const std::vector<std::string>& hosts) {
  const std::string directory = data_dir + "/tls";
  TlsFiles files{.certificate = directory + "/certificate.pem", .key = directory + "/key.pem"};
  std::set<std::string> wanted(hosts.begin(), hosts.end());
  for (const char* every_address : {"0.0.0.0", "::"}) wanted.erase(every_address);

  if (is_missing(files.certificate)) {
    std::set<std::string> names = names_of_this_machine();
    names.insert(wanted.begin(), wanted.end());
    const SelfSigned made = make_self_signed(names);
    ensure_directory_at(AT_FDCWD, directory, 0755);
    publish(files.key, made.key, 0600);
    publish(files.certificate, made.certificate, 0644);
    spdlog::info("made a self-signed certificate; clients trust it by DSEC_CA_FILE={}", files.certificate);
  }
  const std::string certificate = read_file_at(AT_FDCWD, files.certificate);
  for (const std::string& host : wanted) {
    if (is_valid_for(certificate, host)) continue;
    spdlog::warn("{} is not valid for {}; remove it and restart to have a new one made", files.certificate,
                 host);
  }
  return files;
}

}  // namespace dsec::daemon
