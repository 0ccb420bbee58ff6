#include <fmt/format.h>

#include <boost/algorithm/string/case_conv.hpp>
#include <boost/json/value_from.hpp>

#include "base/text.h"
#include "base/units.h"
#include "codec/base64.h"
#include "codec/json.h"
#include "docker/container.h"
#include "docker/images.h"
#include "docker/options.h"
#include "docker/routes.h"

// Pulls, imports, builds and commits.
namespace dsec::docker {
namespace {

json::object decode_logins(const Visit& visit, const char* header) {
  std::string text = visit.exchange.header(header);
  std::ranges::replace(text, '-', '+');
  std::ranges::replace(text, '_', '/');
  text.append((4 - text.size() % 4) % 4, '=');
  return foreign::parse_object(codec::decode_base64(header, text), header);
}

void add_login(json::object& credentials, std::string_view server, const json::object& login) {
  json::object entry;
  for (const auto& [key, value] : login) {
    const std::string name = boost::to_lower_copy(std::string(key));
    if (!value.is_string() || value == "") continue;
    if (name == "username" || name == "password") entry[name] = value;
    if (name == "identitytoken") entry["identity_token"] = value;
  }
  if (const size_t scheme = server.find("://"); scheme != std::string_view::npos)
    server.remove_prefix(scheme + 3);
  if (!entry.empty()) credentials[server.substr(0, server.find('/'))] = std::move(entry);
}

std::string registry_of(const std::string& name) {
  const std::string first = name.substr(0, name.find('/'));
  const bool is_host =
      first != name && (first == "localhost" || first.find_first_of(".:") != std::string::npos);
  return is_host ? first : "docker.io";
}

Task<> say(const Visit& visit, const char* field, std::string text, bool is_last = false) {
  json::object line;
  line[field] = codec::as_text(text);
  co_await visit.send_line(line, is_last);
}

Task<> tell_failure(const Visit& visit, const Error& error) {
  json::object line;
  line["error"] = line["errorDetail"].emplace_object()["message"] = codec::as_text(message_of(error));
  co_await visit.send_line(line, true);
}

// For a response whose data is lines of JSON, and whose error output is text.
class Progress : public foreign::Listener {
 public:
  Task<> data(std::string_view bytes, bool is_error_output) override {
    if (is_error_output) co_return co_await output(bytes);
    pending_.append(bytes);
    for (size_t end = 0; (end = pending_.find('\n')) != std::string::npos; pending_.erase(0, end + 1)) {
      const json::object object = foreign::parse_object(pending_.substr(0, end), "a report of progress");
      co_await report(object);
    }
  }

 protected:
  virtual Task<> report(const json::object& /*object*/) { co_return; }
  virtual Task<> output(std::string_view /*text*/) { co_return; }

 private:
  std::string pending_;
};

class PullProgress : public Progress {
 public:
  explicit PullProgress(const Visit& visit) : visit_(visit) {}

 private:
  // Until there is some, a failure can still have its status.
  Task<> report(const json::object& object) override {
    if (object.at("bytes_done") == 0) co_return;
    json::object line;
    line["status"] = "Downloading";
    line["id"] = "layers";
    json::object& detail = line["progressDetail"].emplace_object();
    detail["current"] = object.at("bytes_done");
    detail["total"] = object.at("bytes_total");
    co_await visit_.send_line(line);
  }

  const Visit& visit_;
};

class BuildProgress : public Progress {
 public:
  explicit BuildProgress(const Visit& visit) : visit_(visit) {}

 private:
  Task<> report(const json::object& step) override {
    std::string text;
    if (step.at("line") != std::exchange(line_, step.at("line")))
      text = fmt::format("Line {} : {}\n", line_.to_number<int64_t>(), text_at(step, "instruction"));
    if (step.at("state") == "cached") text += " ---> Using cache\n";
    if (!text.empty()) co_await say(visit_, "stream", text);
  }
  Task<> output(std::string_view text) override { return say(visit_, "stream", std::string(text)); }

  const Visit& visit_;
  json::value line_;
};

Task<> import_tar(Visit& visit) {
  if (visit.query("fromSrc") != "-") throw unsupported("fromSrc with a URL");
  if (visit.flag("changes"))
    throw unsupported("an import's changes", "build a Dockerfile on the imported image");
  require_own_platform(visit.query("platform"));
  const std::string name = name_from(visit.query("repo"), visit.query("tag"));
  Ask ask{.method = "POST", .path = {"images"}, .input = &visit.exchange};
  ask.query.emplace_back("name", name.empty() ? name_for_untagged() : name);
  const json::object image = co_await visit.api.call(ask);
  co_await say(visit, "status", text_at(image, "digest"), true);
}

json::object plan_build(const Visit& visit, const std::vector<std::string>& names) {
  visit.refuse_queries({"remote", "extrahosts", "squash", "outputs", "ulimits", "cpusetcpus", "cpusetmems",
                        "cpushares", "cgroupparent", "securityopt", "memswap"});
  require_own_platform(visit.query("platform"));
  json::object build{
      {"names", json::value_from(names)},
      {"dockerfile_path", visit.query("dockerfile").empty() ? "Dockerfile" : visit.query("dockerfile")},
      {"labels", foreign::parse_object(visit.query("labels"), "labels")},
      {"cache", !visit.flag("nocache")},
      {"pull", visit.flag("pull")}};
  json::object arguments;
  for (const auto& [name, value] : foreign::parse_object(visit.query("buildargs"), "buildargs")) {
    if (!value.is_null()) arguments[name] = value;
  }
  build["build_args"] = std::move(arguments);
  if (!visit.query("target").empty()) build["target"] = visit.query("target");
  const std::string network = visit.query("networkmode");
  if (!network.empty() && network != "default" && network != "bridge" && network != "none")
    throw unsupported("networkmode " + quote(network));
  if (network != "none") build["network_rules"] = json::value_from(visit.settings.network_rules);
  if (const int64_t bytes = visit.number("memory").value_or(0); bytes > 0)
    build["memory_limit_mb"] = bytes / kMiB;
  if (const int64_t quota = visit.number("cpuquota").value_or(0); quota > 0) {
    const int64_t period = visit.number("cpuperiod").value_or(0);
    build["cpu_cores_limit"] =
        static_cast<double>(quota) / static_cast<double>(period > 0 ? period : 100'000);
  }
  json::object credentials;
  for (const auto& [server, login] : decode_logins(visit, "X-Registry-Config")) {
    if (login.is_object()) add_login(credentials, server, login.get_object());
  }
  build["credentials"] = std::move(credentials);
  return build;
}

std::string dockerfile_for_changes(const std::string& base, const std::vector<std::string>& changes) {
  constexpr auto kAllowed =
      std::to_array<std::string_view>({"CMD", "ENTRYPOINT", "ENV", "EXPOSE", "HEALTHCHECK", "LABEL",
                                       "ONBUILD", "STOPSIGNAL", "USER", "VOLUME", "WORKDIR"});
  std::string text = "FROM " + base + '\n';
  for (const std::string& change : changes) {
    for (const std::string_view line : split(change, '\n')) {
      const std::string word = boost::to_upper_copy(std::string(split(trim(line), ' ')[0]));
      if (!word.empty() && std::ranges::count(kAllowed, word) == 0)
        throw Objection(400, quote(word) + " is not a valid change command");
      text.append(line) += '\n';
    }
  }
  return text;
}

// `packed` goes either way.
Task<json::object> apply_changes(Visit& visit, const std::string& packed, const std::string& dockerfile,
                                 const json::object& labels, const std::string& name) {
  Ask ask{.method = "POST", .path = {"builds"}};
  ask.json.emplace()["dockerfile"] = dockerfile;
  (*ask.json)["labels"] = labels;
  (*ask.json)["names"].emplace_array().emplace_back(name);
  Progress silence;
  json::object built;
  std::exception_ptr failure;
  try {
    built = co_await visit.api.stream(ask, silence);
  } catch (const Error&) {
    failure = std::current_exception();
  }
  foreign::Api lasting(visit.api, true);
  const Ask removal{.method = "DELETE", .path = {"images", packed}};
  co_await lasting.call(removal);
  if (failure) std::rethrow_exception(failure);
  co_return built.at("image").as_object();
}

}  // namespace

Task<> create_image(Visit& visit) {
  if (!visit.query("fromSrc").empty()) co_return co_await import_tar(visit);
  const std::string name = name_from(visit.query("fromImage"), visit.query("tag"));
  if (name.empty()) throw Objection(400, "fromImage is missing");
  require_own_platform(visit.query("platform"));
  Ask ask{.method = "POST", .path = {"pulls"}};
  ask.json.emplace()["image"] = name;
  add_login((*ask.json)["credentials"].emplace_object(), registry_of(name),
            decode_logins(visit, "X-Registry-Auth"));
  PullProgress progress(visit);
  json::object pulled;
  std::optional<Error> failure;
  try {
    pulled = co_await visit.api.stream(ask, progress);
  } catch (const Error& error) {
    failure = error;
  }
  if (failure && visit.exchange.has_begun_response()) co_return co_await tell_failure(visit, *failure);
  if (failure && failure->code() == Code::image_not_found)
    throw Objection(404, fmt::format("No such image: {}: {}", with_tag(name), failure->what()));
  if (failure) throw Error(*failure);
  const std::string origin = "Digest: " + text_at(pulled.at("image"), "origin");
  const std::string news =
      pulled.at("is_new") == true ? "Downloaded newer image for " : "Image is up to date for ";
  co_await say(visit, "status", origin);
  co_await say(visit, "status", "Status: " + news + with_tag(name), true);
}

Task<> refuse_buildkit(Visit& /*visit*/) {
  throw unsupported("BuildKit",
                    "set DOCKER_BUILDKIT=0, or use `dsec image build`; both read the same Dockerfiles");
}

// Of a refusal here the CLI would show only the status. After this it goes on to its build, and is told why.
Task<> end_session(Visit& visit) {
  std::string read_ahead;
  co_await visit.exchange.switch_protocol(read_ahead);
}

Task<> build_image(Visit& visit) {
  if (visit.query("version") == "2") co_await refuse_buildkit(visit);
  std::vector<std::string> tags = visit.queries("t");
  for (std::string& tag : tags) tag = with_tag(familiar_name(tag));
  Ask ask{.method = "POST", .path = {"builds"}, .input = &visit.exchange};
  ask.json = plan_build(visit, tags.empty() ? std::vector{name_for_untagged()} : tags);
  Progress silence;
  BuildProgress progress(visit);
  foreign::Listener& listener = visit.flag("q") ? silence : progress;
  std::string digest;
  std::optional<Error> failure;
  try {
    const json::object built = co_await visit.api.stream(ask, listener);
    digest = text_at(built.at("image"), "digest");
  } catch (const Error& error) {
    if (!visit.exchange.has_begun_response() && error.code() != Code::build_failed) throw;
    failure = error;
  }
  if (failure) co_return co_await tell_failure(visit, *failure);
  if (visit.flag("q")) co_return co_await say(visit, "stream", digest + '\n', true);
  json::object line;
  line["aux"].emplace_object()["ID"] = digest;
  co_await visit.send_line(line);
  co_await say(visit, "stream", "Successfully built " + digest.substr(digest.find(':') + 1, 12) + '\n');
  for (const std::string& tag : tags) co_await say(visit, "stream", "Successfully tagged " + tag + '\n');
  co_await visit.exchange.send_piece("application/json", {}, {}, true);
}

// As with Docker, and unlike pack_diff, the image has all residue and the container's variables.
Task<> commit_container(Visit& visit) {
  json::object body = co_await visit.read_body();
  Options(std::move(body), "a commit's ").refuse_others();
  const std::string reference = visit.query("container");
  const Container container = co_await find_container(visit, reference);
  std::string name = name_from(visit.query("repo"), visit.query("tag"));
  if (name.empty()) name = name_for_untagged();
  const std::vector<std::string> changes = visit.queries("changes");
  json::object labels = container.own_labels();
  for (const auto& [query, label] :
       {std::pair("author", kAuthorLabel), std::pair("comment", kCommentLabel)}) {
    if (!visit.query(query).empty()) labels[label] = visit.query(query);
  }
  const bool is_plain = changes.empty() && labels.empty();
  const std::string packed = is_plain ? name : name_for_untagged();
  const std::string dockerfile = dockerfile_for_changes(packed, changes);
  Ask ask = ask_sandbox("POST", container.sandbox(), {"pack"});
  json::object& pack = ask.json.emplace();
  pack["name"] = packed;
  pack["keep"].emplace_array().emplace_back("/*");
  pack["keep_env"] = true;
  pack["entrypoint"] = json::value_from(container.config.entrypoint);
  pack["cmd"] = json::value_from(container.config.cmd);
  const json::object result = co_await visit.api.call(ask);
  json::object image = result.at("image").as_object();
  if (!is_plain) image = co_await apply_changes(visit, packed, dockerfile, labels, name);
  json::object answer;
  answer["Id"] = image.at("digest");
  co_await visit.answer(201, answer);
}

}  // namespace dsec::docker
