#include "dockerfile/recipe.h"

#include <gmock/gmock.h>

#include <map>
#include <random>

#include "dockerfile/expansion.h"

namespace dsec::dockerfile {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

std::string mistake_in(const std::function<void()>& work) {
  try {
    work();
  } catch (const Error& error) {
    return error.code() == Code::invalid_dockerfile ? error.what() : "another code";
  }
  return "none";
}

std::optional<std::string> look_up(const std::string& name) {
  static const std::map<std::string, std::string> kKnown{
      {"a", "one"}, {"empty", ""}, {"path", "x/y/z.tar.gz"}, {"french", "été"}};
  return kKnown.contains(name) ? std::optional(kKnown.at(name)) : std::nullopt;
}

TEST(Syntax, JoinsLinesAcrossCommentsAndBlankOnes) {
  const auto all =
      parse_syntax("# c\n\n  run a \\ \n # c \\\n\n b\\\nc\nRUN d \\\\\nCMD [\"e\", \"f\"]\nCMD [g]")
          .instructions;
  ASSERT_EQ(all.size(), 4U);
  EXPECT_EQ(std::tie(all[0].line, all[0].name, all[0].text), std::tuple(3U, "RUN", "a  bc"));
  EXPECT_EQ(all[1].text, "d \\\\");
  EXPECT_THAT(*all[2].list, ElementsAre("e", "f"));
  EXPECT_FALSE(all[3].list);
}

TEST(Syntax, HeedsDirectivesOnlyAtTheTop) {
  EXPECT_EQ(parse_syntax("# syntax=docker/dockerfile:1\n#ESCAPE = `\nRUN a`\nb\\").instructions[0].text,
            "ab\\");
  EXPECT_EQ(parse_syntax("# hello\n# escape=`\nRUN a`\nb").escape, '\\');
}

TEST(Syntax, FindsHeredocsButNotInQuotes) {
  const auto all =
      parse_syntax("RUN --a='b c' x <<-A 3<<'B' \"<<C\" <<<d\n\t1\n\tA\n A\nB\nENV e=<<F").instructions;
  ASSERT_EQ(all.size(), 2U);
  EXPECT_EQ(all[0].flag("a")->value, "b c");
  ASSERT_EQ(all[0].heredocs.size(), 2U);
  EXPECT_EQ(std::tie(all[0].heredocs[0].content, all[0].heredocs[0].expands), std::tuple("1\n", true));
  EXPECT_EQ(std::tie(all[0].heredocs[1].content, all[0].heredocs[1].expands), std::tuple(" A\n", false));
}

TEST(Recipe, NamesEachMistakeWithItsLine) {
  const std::map<std::string, std::string> cases{
      {"FETCH a", "no instruction 'FETCH'"},
      {"COPY --form=a b c", "'--form' of COPY"},
      {"COPY --from a b c", "needs a value"},
      {"COPY --link=maybe a b", "true or false"},
      {"COPY --chown=1 --chown=2 a b", "twice"},
      {"COPY a", "a source and a destination"},
      {"ADD https://example.org/r.git#v1 /r", "git"},
      {"ADD --keep-git-dir a b", "'--keep-git-dir'"},
      {"RUN --network=host a", "network rules"},
      {"RUN --security=insecure a", "sandbox"},
      {"RUN --mount=type=cache a", "needs a target"},
      {"RUN --mount=type=tmpfs,target=/a,size=1 a", "'size'"},
      {"RUN <<EOF\na", "heredoc 'EOF'"},
      {"RUN", "needs an argument"},
      {"CMD [1]", "only strings"},
      {"ENV a=\"b", "lacks a closing"},
      {"COPY https://example.org/a b", "use ADD"},
      {"ENV a", "NAME=VALUE"},
      {"ENV a=1 b", "'b'"},
      {"SHELL sh -c", "JSON list"},
      {"HEALTHCHECK --interval=5 CMD a", "no time"},
      {"HEALTHCHECK a", "NONE"},
      {"ONBUILD FROM a", "can't take FROM"},
      {"FROM a b", "IMAGE AS NAME"},
      {"FROM a AS 1", "a stage's name"},
  };
  for (const auto& [line, naming] : cases) {
    const std::string text = "FROM a\n\n" + line;
    const std::string said = mistake_in([&] { parse_recipe(text); });
    EXPECT_THAT(said, testing::AllOf(testing::StartsWith("line 3: "), HasSubstr(naming))) << line;
  }
  EXPECT_THAT(mistake_in([] { parse_recipe("RUN a"); }), HasSubstr("before the first FROM"));
  EXPECT_THAT(mistake_in([] { parse_recipe("# nothing"); }), HasSubstr("no FROM"));
  EXPECT_THAT(mistake_in([] { parse_recipe("# syntax=other/frontend\nFROM a"); }), HasSubstr("line 1"));
  EXPECT_THAT(mistake_in([] { parse_recipe(std::string("F\0R\0", 4)); }), HasSubstr("UTF-16"));
}

TEST(Expansion, FollowsTheShell) {
  const std::map<std::string, std::string> cases{
      {R"($a ${a}s $as \$a '$a' "$a \" \x" a\ b $ 5$)", R"(one ones  $a $a one " \x a b $ 5$)"},
      {"${no:-d} ${empty:-d} ${empty-d} ${no-${a}}", "d d  one"},
      {"${a:+s} ${empty:+s} ${empty+s} ${no+s}", "s  s "},
      {"${path#*/} ${path##*/} ${path%.*} ${path%%.*}", "y/z.tar.gz z.tar.gz x/y/z.tar x/y/z"},
      {"${french#?} ${french%?} ${french//?/x} ${french//[é]/e}", "té ét xxx ete"},
      {R"(${path/\//-} ${path//[.\/]/_} ${a:?})", "x-y/z.tar.gz x_y_z_tar_gz one"},
  };
  for (const auto& [word, expected] : cases) EXPECT_EQ(expand(word, '\\', look_up), expected) << word;
  EXPECT_EQ(expand_heredoc("it's \"$a\"", look_up), "it's \"one\"");
  std::string deep;
  for (int level = 0; level < 99; ++level) deep = "${no:-" + deep + "}";
  for (const std::string& word :
       std::vector<std::string>{"${a", "'a", "\"a", "${}", "${a^}", "${empty:?}", deep})
    EXPECT_THAT(mistake_in([&] { expand(word, '\\', look_up); }),
                testing::Not(testing::AnyOf("none", "another code")));
}

TEST(Recipe, AnyJumbleIsTakenOrRefusedAsAMistake) {
  const std::vector<std::string> pieces{
      "\n",    "\n",       " ",     " ",    "\\",           "\"", "'",        "RUN ", "ENV ",
      "COPY ", "ONBUILD ", "FROM ", "ARG ", "HEALTHCHECK ", "--", "--mount=", "<<",   "-",
      "a",     "=",        "[",     "]",    "${",           "}",  "#",        ",",    "\r",
      "/",     ":",        "$"};
  std::mt19937 random(7);
  for (int round = 0; round < 3000; ++round) {
    std::string text = "FROM a\n";
    for (size_t count = random() % 12; count > 0; --count) text += pieces[random() % pieces.size()];
    EXPECT_NE(mistake_in([&] { parse_recipe(text); }), "another code") << text;
    EXPECT_NE(mistake_in([&] { expand(text, '\\', look_up); }), "another code") << text;
  }
}

}  // namespace
}  // namespace dsec::dockerfile
