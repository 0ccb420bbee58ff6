#include "node/search.h"

#include <algorithm>

#include "base/text.h"
#include "iam/names.h"

namespace dsec::node {
namespace {

using async::Task;

constexpr int64_t kRecordsInSlice = 1000;
constexpr size_t kMostSearchWords = 16;

void to_lower(std::string& text) {
  std::ranges::transform(text, text.begin(), [](unsigned char each) { return std::tolower(each); });
}

class Matcher {
 public:
  explicit Matcher(const Search& wanted) : wanted_(wanted) {
    for (const std::string_view word : split(trim(wanted.text), ' ')) {
      if (!word.empty()) to_lower(words_.emplace_back(word));
    }
    require_at_most("text", words_.size(), kMostSearchWords, "words");
  }

  bool may_match(State state, const std::string& project, const std::optional<std::string>& job) const {
    return wanted_.states.contains(state) && (wanted_.job ? wanted_.job == job && project == wanted_.project
                                                          : iam::is_within(project, wanted_.project));
  }

  bool matches(const Summary& summary) const {
    if (wanted_.reason && (!summary.end || name_of(summary.end->reason) != *wanted_.reason)) return false;
    if (words_.empty()) return true;
    std::string text = fmt::format("{} {} {} {} {}", summary.id, summary.project, summary.job.value_or(""),
                                   summary.container_image, summary.workspace.value_or(""));
    for (const auto& [name, value] : summary.labels) text.append(" ").append(name).append("=").append(value);
    if (summary.end)
      text.append(" ").append(name_of(summary.end->reason)).append(" ").append(summary.end->message);
    to_lower(text);
    return std::ranges::all_of(words_,
                               [&](const auto& word) { return text.find(word) != std::string::npos; });
  }

 private:
  const Search& wanted_;
  std::vector<std::string> words_;
};

Summary summary_of(const Sandbox& sandbox) {
  const Record& record = sandbox.record();
  const SandboxSpec& spec = record.spec;
  return {record.id,         sandbox.state(),
          spec.backend,      spec.container_image,
          spec.workspace,    record.owner.project,
          spec.job,          spec.labels,
          record.created_at, record.end};
}

void keep_first(std::vector<Summary>& summaries, const Search& wanted) {
  const auto rank = [&](const Summary& each) {
    using Order = Search::Order;
    return std::tuple(wanted.order == Order::cpu ? each.cpu_cores : std::nullopt,
                      wanted.order != Order::newest ? each.memory_bytes : std::nullopt, each.created_at,
                      std::string_view(each.id));
  };
  const auto last = summaries.begin() + std::min(std::ssize(summaries), static_cast<ptrdiff_t>(wanted.most));
  std::ranges::partial_sort(summaries, last, std::greater(), rank);
  summaries.erase(last, summaries.end());
}

Task<> measure(const Node& node, Services& services, std::vector<Summary>& summaries) {
  std::vector<std::weak_ptr<const backend::Instance>> instances;
  for (const Summary& summary : summaries) {
    const auto sandbox = node.find_live(summary.id);
    instances.emplace_back(sandbox && !sandbox->is_creating() ? sandbox->instance() : nullptr);
  }
  std::vector<std::optional<backend::Usage>> usages(instances.size());
  std::vector<async::Clock::time_point> times(instances.size());
  co_await services.searches.run([&] {
    for (size_t index = 0; index < instances.size(); ++index) {
      try {
        if (const auto instance = instances[index].lock()) usages[index] = instance->usage();
        times[index] = async::Clock::now();
      } catch (const Error&) {  // NOLINT(bugprone-empty-catch): it has just ended.
      }
    }
  });
  for (size_t index = 0; index < summaries.size(); ++index) {
    const auto sandbox = node.find_live(summaries[index].id);
    const std::optional<backend::Usage>& usage = usages[index];
    if (!sandbox || !usage) continue;
    summaries[index].memory_bytes = usage->memory_bytes;
    if (usage->cpu_seconds)
      summaries[index].cpu_cores = sandbox->cpu_rate.sample(times[index], *usage->cpu_seconds);
  }
}

}  // namespace

Task<Found> search(const Node& node, Services& services, const Search& wanted,
                   async::Cancellation& cancellation) {
  const Matcher matcher(wanted);
  Found found;
  std::set<std::string> live;  // One that ends meanwhile would be counted twice.
  const auto take = [&](Summary& summary) {
    if (!wanted.may_read({summary.project, summary.job, summary.id})) return;
    ++found.matches;
    found.first.push_back(std::move(summary));
  };
  for (const auto& [id, sandbox] : node.live()) {
    const Record& record = sandbox->record();
    if (record.is_grader() || !matcher.may_match(sandbox->state(), record.owner.project, record.spec.job))
      continue;
    Summary summary = summary_of(*sandbox);
    if (!matcher.matches(summary)) continue;
    live.insert(id);
    take(summary);
  }
  if (wanted.order == Search::Order::newest) keep_first(found.first, wanted);
  co_await measure(node, services, found.first);

  int64_t cursor = 0;
  for (bool has_more = wanted.states.contains(State::stopped) || wanted.states.contains(State::failed);
       has_more;) {
    if (cancellation.is_requested()) throw async::client_hung_up();
    std::vector<Summary> slice;
    co_await services.searches.run([&] {
      const auto may_match = [&](const Summary& each) {
        return matcher.may_match(each.state, each.project, each.job);
      };
      has_more = services.records.visit_ended(cursor, kRecordsInSlice, may_match, [&](Summary& summary) {
        if (matcher.matches(summary) && !live.contains(summary.id)) slice.push_back(std::move(summary));
      });
    });
    // The newest first, or each would take the place of the one before.
    std::for_each(slice.rbegin(), slice.rend(), take);
    keep_first(found.first, wanted);
  }
  keep_first(found.first, wanted);
  co_return found;
}

}  // namespace dsec::node
