#include <fcntl.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>

#include "base/text.h"
#include "base/units.h"
#include "cli/answers.h"
#include "cli/commands.h"
#include "cli/reconnect.h"

namespace dsec::cli {

int save_screenshot(const Client& client, const std::string& id, const std::string& path) {
  if (path == "-" && ::isatty(STDOUT_FILENO) == 1)
    throw Error(Code::invalid_argument, "stdout is a terminal; name a file for the PNG");
  Exchange exchange = client.open({.method = "GET", .target = sandbox_target(id) + "/screen"});
  const Fd file =
      path == "-" ? duplicate(STDOUT_FILENO) : Fd(::open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC, 0666));
  if (!file) throw file_error("write " + quote(path));
  std::string buffer(64 * kKiB, '\0');
  while (const size_t count = exchange.read_some(buffer)) write_all(file.get(), {buffer.data(), count});
  return 0;
}

void report_screenshot(const std::string& png) {
  std::error_code ignored;
  std::string path = std::filesystem::temp_directory_path(ignored) / "dsec-screen-XXXXXX.png";
  const Fd file(::mkstemps(path.data(), std::strlen(".png")));
  if (::write(file.get(), png.data(), png.size()) == std::ssize(png)) report("its screen is in " + path);
}

int show_console(const Client& client, const std::string& id) {
  const std::string text = text_at(client.call("GET", sandbox_target(id) + "/console"), "text");
  for (const std::string_view line : split(trim(text), '\n'))
    print(printable(std::string(line.substr(0, line.find_last_not_of('\r') + 1))) + '\n');
  return 0;
}

int give_input(const Client& client, const std::string& id, const std::string& action,
               const InputOptions& options) {
  boost::json::object request{{"action", action}, {"id", random_hex(8)}};
  if (action == "type") request["text"] = options.text;
  if (action == "press") request["keys"] = options.text;
  if (action == "click") {
    request["x"] = options.x;
    request["y"] = options.y;
  }
  if (options.button) request["button"] = *options.button;
  if (options.count) request["count"] = *options.count;
  call_persistently(client, "POST", sandbox_target(id) + "/input", request);
  return 0;
}

}  // namespace dsec::cli
