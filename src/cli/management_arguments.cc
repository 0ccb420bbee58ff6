#include "cli/management_arguments.h"

#include "base/text.h"
#include "base/units.h"
#include "cli/flags.h"
#include "cli/management.h"
#include "cli/requests.h"

namespace dsec::cli {
namespace {

namespace json = boost::json;

json::value parse_count(const std::string& word) {
  const std::optional<double> number = parse_number<double>(word);
  if (number && std::isfinite(*number)) return *number;
  throw Error(Code::invalid_argument, quote(word) + " is neither a number nor 'unlimited'");
}

json::value parse_memory(const std::string& word) { return word == "0" ? 0 : parse_mebibytes(word); }

json::value parse_stored(const std::string& word) { return parse_memory(word).to_number<double>() * kMiB; }

json::value parse_duration(const std::string& word) {
  constexpr std::string_view kUnits = "smhdwy";
  constexpr std::array kSeconds{1, 60, 3600, 24 * 3600, 7 * 24 * 3600, 365 * 24 * 3600};
  const size_t unit =
      word.empty() ? kUnits.size() : kUnits.find(static_cast<char>(std::tolower(word.back())));
  const bool has_unit = unit < kUnits.size();
  const std::optional<double> number = parse_number<double>(word.substr(0, word.size() - (has_unit ? 1 : 0)));
  if (number && std::isfinite(*number)) return *number * kSeconds.at(has_unit ? unit : 0);
  throw Error(Code::invalid_argument, quote(word) + " is not a time such as 90m, 12h or 30d");
}

json::value as_given(const std::string& word) { return json::string(word); }

class ManagementParser {
 public:
  explicit ManagementParser(Action& action) : action_(action) {}

  void add_project_commands(CLI::App& group) {
    add_quota(add_path(
        add(group, "create", "Make a project, and those above it that are missing", create_project), true));
    add_listing(group, "ls", "List a project and those under it", list_projects);
    add_path(add(group, "inspect", "Describe a project in JSON", inspect_project), false);
    add_quota(add_path(
        add(group, "quota", "Change a project's quota; nothing that runs is stopped", set_project_quota),
        true));
    add_path(add(group, "rm", "Remove an empty project, with its principals and tokens", remove_project),
             true)
        .add_flag("--force", options_->force, "Also its sandboxes, images and subprojects");
    add_json(add_path(add(group, "usage", "Show what is in use, by project, principal and job", show_usage),
                      false));
    CLI::App& history =
        add_listing(group, "history", "List management calls, the latest first", show_history);
    add_number(history, "-n,--count", "N", options_->count, "At most so many (default 100)");
    add_number(history, "--before", "NUMBER", options_->before, "Only those before this one");
  }

  void add_principal_commands(CLI::App& group) {
    add_quota(add_principal(
        add(group, "create", "Add a person or an agent to a project, with no rights", create_principal)));
    add_listing(group, "ls", "List the principals in and under a project", list_principals);
    add_quota(add_principal(add(group, "quota", "Change a principal's quota", set_principal_quota)));
    add_principal(add(group, "rm", "Remove a principal, its tokens, and all that it gave", remove_principal));
  }

  void add_policy_commands(CLI::App& group) {
    CLI::App& grant =
        add_principal(add(group, "grant", "Give a principal rights in a project", grant_rights));
    grant.add_option("RIGHT", options_->names, "Such as sandbox.exec, 'image.*' or '*'")->required();
    add_field(grant, "--job", "NAME", "job", as_given, "Only for this job");
    CLI::App& withdraw = add_principal(
        add(group, "withdraw", "Take rights back, also from all who got them from it", withdraw_rights));
    withdraw.add_option("RIGHT", options_->names, "By default all");
    add_field(withdraw, "--job", "NAME", "job", as_given, "Only those that were given for this job");
    add_listing(group, "ls", "List the grants in and under a project", list_grants);
  }

  void add_token_commands(CLI::App& group) {
    CLI::App& create = add_path(
        add(group, "create", "Print a new token, which by default manages the project", create_token), true);
    add_field(create, "--principal", "NAME", "principal", as_given, "Whose it is");
    add_list_field(create, "--right", "RIGHT", "rights", "Narrow it to these rights");
    add_field(create, "--job", "NAME", "job", as_given, "Narrow it to this job");
    add_list_field(create, "--sandbox", "ID", "sandboxes", "Narrow it to these sandboxes");
    add_field(create, "--note", "TEXT", "note", as_given, "What it is for");
    add_json(add_expiry(create));
    add_listing(group, "ls", "List the tokens in and under a project", list_tokens);
    CLI::App& renew = add_expiry(
        add(group, "renew", "Make a token last as long again, or give it a new secret", renew_token));
    renew.add_option("TOKEN_ID", options_->name, "As `dsec token ls` shows it")->required();
    add_json(renew).add_flag("--rotate", options_->rotate,
                             "Print a new secret, and refuse the old; without --expires its end stays");
    add(group, "revoke", "End tokens, their open calls, and all that was given with them", revoke_tokens)
        .add_option("TOKEN_ID", options_->names, "As `dsec token ls` shows it")
        ->required();
  }

  void add_sharing_commands(CLI::App& image) {
    for (CLI::App* const command :
         {&add(image, "share", "Let another project, and those under it, read an image", share_image),
          &add(image, "unshare", "Undo that; sandboxes that use the image go on", unshare_image)}) {
      command->add_option("IMAGE", options_->name, "NAME[:TAG], or '*' for all")->required();
      add_path(*command, true);
    }
    add_listing(image, "shares", "List what a project and those under it share", list_shares);
  }

  CLI::App& add(CLI::App& parent, const char* name, const char* help,
                int (*run)(const Client&, const ManagementOptions&)) {
    return *parent.add_subcommand(name, help)->callback([&action = action_, options = options_, run] {
      action = [options, run](const Client& client) { return run(client, *options); };
    });
  }

  CLI::App& add_json(CLI::App& command) {
    command.add_flag("--json", options_->list.json, "Print a JSON object");
    return command;
  }

 private:
  CLI::App& add_path(CLI::App& command, bool is_required) {
    add_text(command, "PATH", "TEXT", options_->path,
             is_required ? "A project, such as lab/team" : "A project (default yours)")
        ->required(is_required);
    return command;
  }

  CLI::App& add_principal(CLI::App& command) {
    add_path(command, true)
        .add_option("NAME", options_->name, "A principal of that project, or NAME@PATH")
        ->required();
    return command;
  }

  CLI::App& add_listing(CLI::App& group, const char* name, const char* help,
                        int (*run)(const Client&, const ManagementOptions&)) {
    CLI::App& command = add_path(add(group, name, help, run), false);
    add_list_flags(command, options_->list);
    return command;
  }

  void add_field(CLI::App& command, const char* flag, const char* type, const char* field,
                 const std::function<json::value(const std::string&)>& parse, const char* help) {
    const auto set = [options = options_, field, parse](const CLI::results_t& words) {
      options->fields[field] = parse(words.back());
      return true;
    };
    command.add_option(flag, set, help)->type_name(type);
  }

  void add_list_field(CLI::App& command, const char* flag, const char* type, const char* field,
                      const char* help) {
    const auto set = [options = options_, field](const CLI::results_t& words) {
      json::array& items = options->fields[field].emplace_array();
      for (const std::string& word : words) {
        for (const std::string_view item : split(word, ',')) items.emplace_back(item);
      }
      return true;
    };
    command.add_option(flag, set, help)->type_name(type)->take_all();
  }

  CLI::App& add_expiry(CLI::App& command) {
    add_field(command, "--expires", "TIME", "expires_in", parse_duration,
              "After this long, such as 12h; a new one's default is 30d");
    return command;
  }

  void add_quota(CLI::App& command) {
    const auto add_limit = [&](const char* flag, const char* type, const char* field, auto parse,
                               const char* help) {
      add_field(
          command, flag, type, field,
          [parse](const std::string& word) { return word == "unlimited" ? as_given(word) : parse(word); },
          help);
    };
    add_limit("--max-sandboxes", "N", "max_sandboxes", parse_count,
              "Live at once; each of these may be 'unlimited'");
    add_limit("--max-cpus", "CORES", "max_cpu_cores", parse_count, "The sum of their CPU limits");
    add_limit("--max-memory", "SIZE", "max_memory_mb", parse_memory,
              "The sum of their memory limits, such as 64g");
    add_limit("--max-gpus", "N", "max_gpus", parse_count, "A shared one counts as a part");
    add_limit("--max-stored", "SIZE", "max_stored_bytes", parse_stored, "Of images");
  }

  Action& action_;
  std::shared_ptr<ManagementOptions> options_ = std::make_shared<ManagementOptions>();
};

}  // namespace

void add_management_commands(CLI::App& app, CLI::App& image, Action& action) {
  const auto group = [&](const char* name, const char* help) -> CLI::App& {
    return *app.add_subcommand(name, help)->require_subcommand(0, 1);
  };
  ManagementParser parser(action);
  parser.add_sharing_commands(image);
  parser.add_project_commands(group("project", "Manage projects and their quotas"));
  parser.add_principal_commands(group("principal", "Manage the people and agents of a project"));
  parser.add_policy_commands(group("policy", "Manage who may do what in a project"));
  parser.add_token_commands(group("token", "Manage tokens"));
  parser.add_json(parser.add(app, "whoami", "Show your project, rights and quota", show_caller));
}

}  // namespace dsec::cli
