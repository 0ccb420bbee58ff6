#include "node/keys.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <boost/algorithm/string/case_conv.hpp>
#include <cctype>
#include <optional>

#include "base/error.h"
#include "base/text.h"

namespace dsec::node {
namespace {

constexpr size_t kMostKeysInChord = 8;

struct SymbolKey {
  char plain;
  char shifted;
  const char* key;
};

constexpr auto kSymbolKeys = std::to_array<SymbolKey>({
    {'1', '!', "1"},
    {'2', '@', "2"},
    {'3', '#', "3"},
    {'4', '$', "4"},
    {'5', '%', "5"},
    {'6', '^', "6"},
    {'7', '&', "7"},
    {'8', '*', "8"},
    {'9', '(', "9"},
    {'0', ')', "0"},
    {'-', '_', "minus"},
    {'=', '+', "equal"},
    {'[', '{', "bracket_left"},
    {']', '}', "bracket_right"},
    {'\\', '|', "backslash"},
    {';', ':', "semicolon"},
    {'\'', '"', "apostrophe"},
    {'`', '~', "grave_accent"},
    {',', '<', "comma"},
    {'.', '>', "dot"},
    {'/', '?', "slash"},
    {' ', ' ', "spc"},
    {'\t', '\t', "tab"},
    {'\n', '\r', "ret"},
});

// QEMU's name or a character, and then the names that it goes by, in lower case and with no "_".
constexpr auto kNamedKeys = std::to_array<std::string_view>({
    "ctrl ctrl control ctrll controll ctrlleft controlleft",
    "ctrl_r ctrlr controlr ctrlright controlright",
    "shift shift shiftl shiftleft",
    "shift_r shiftr shiftright",
    "alt alt altl altleft option",
    "alt_r altr altright altgr altgraph isolevel3shift",
    "meta_l super superl win winleft windows meta metal metaleft cmd command",
    "meta_r superr winright metar metaright",
    "compose menu apps contextmenu",
    "ret enter return",
    "kp_enter kpenter",
    "kp_add kpadd add",
    "kp_subtract kpsubtract subtract",
    "kp_multiply kpmultiply multiply",
    "kp_divide kpdivide divide",
    "kp_decimal kpdecimal decimal",
    "esc esc escape",
    "spc space",
    "tab tab",
    "backspace backspace",
    "delete delete del",
    "insert insert ins",
    "home home",
    "end end",
    "pgup pageup pgup prior",
    "pgdn pagedown pgdn next",
    "up up arrowup",
    "down down arrowdown",
    "left left arrowleft",
    "right right arrowright",
    "caps_lock capslock",
    "num_lock numlock",
    "scroll_lock scrolllock",
    "print print printscreen prtsc prtscr prntscrn sysrq sysreq",
    "pause pause",
    "power power poweroff",
    "sleep sleep",
    "wake wake wakeup",
    "volumeup volumeup audiovolumeup audioraisevolume",
    "volumedown volumedown audiovolumedown audiolowervolume",
    "audiomute volumemute audiovolumemute audiomute",
    "audioplay playpause mediaplaypause audioplay",
    "audionext nexttrack mediatracknext audionext",
    "audioprev prevtrack mediatrackprevious audioprev",
    "ac_refresh browserrefresh refresh",
    "ac_back back browserback",
    "ac_forward forward browserforward",
    "ac_home browserhome",
    "+ plus",
    "- minus",
    "= equal",
    ", comma",
    ". period",
    "/ slash",
    "\\ backslash",
    "; semicolon",
    "' apostrophe quote",
    "` grave backquote",
    "[ bracketleft",
    "] bracketright",
    "_ underscore",
    "< less",
    "> greater",
    "! exclam",
    "@ at",
    "# numbersign",
    "$ dollar",
    "% percent",
    "^ asciicircum",
    "& ampersand",
    "* asterisk",
    "( parenleft",
    ") parenright",
    "{ braceleft",
    "} braceright",
    "| bar",
    ": colon",
    "\" quotedbl",
    "~ asciitilde",
    "? question",
});

std::optional<Keys> keys_for_character(char character) {
  if (character >= 'a' && character <= 'z') return Keys{{character}};
  if (character >= 'A' && character <= 'Z')
    return Keys{"shift", {static_cast<char>(std::tolower(character))}};
  for (const auto& [plain, shifted, key] : kSymbolKeys) {
    if (character == plain || (character == shifted && plain == '\n')) return Keys{key};
    if (character == shifted) return Keys{"shift", key};
  }
  return std::nullopt;
}

std::optional<Keys> keys_called(std::string_view written) {
  std::string name = boost::to_lower_copy(std::string(written), std::locale::classic());
  if (name.size() == 1) return keys_for_character(name[0]);
  std::erase(name, '_');
  if (name.starts_with("xf86")) name.erase(0, 4);
  if (name.starts_with("numpad")) name.replace(0, 6, "kp");
  if (!name.empty() && std::isalnum(static_cast<unsigned char>(name.back())) != 0) {
    const std::string_view stem(name.data(), name.size() - 1);
    if (stem == "key" || stem == "digit") return keys_for_character(name.back());
    if ((stem == "kp" || stem == "num") && name.back() <= '9') return Keys{std::string("kp_") + name.back()};
  }
  const int number = name.starts_with('f') ? parse_number<int>(name.substr(1)).value_or(0) : 0;
  if (number >= 1 && number <= 12) return Keys{"f" + std::to_string(number)};
  for (const std::string_view row : kNamedKeys) {
    const std::vector<std::string_view> words = split(row, ' ');
    if (std::find(words.begin() + 1, words.end(), name) == words.end()) continue;
    return words[0].size() == 1 ? keys_for_character(words[0][0]) : Keys{std::string(words[0])};
  }
  return std::nullopt;
}

}  // namespace

std::vector<Keys> keys_for_text(std::string_view text) {
  std::vector<Keys> strokes;
  for (std::string_view left = without_bom(text); !left.empty(); left.remove_prefix(1)) {
    if (left.starts_with("\r\n")) continue;
    auto keys = keys_for_character(left[0]);
    if (!keys) {
      const auto* const next =
          std::find_if(left.begin() + 1, left.end(), [](char byte) { return (byte & 0xc0) != 0x80; });
      throw Error(Code::invalid_argument,
                  fmt::format("text holds {}, which a US keyboard has no key for; nothing was typed",
                              quote({left.begin(), next})));
    }
    strokes.push_back(std::move(*keys));
  }
  return strokes;
}

Keys keys_of_chord(std::string_view chord) {
  // Alone, "A" is the capital. In "CTRL+A" it is only the key's name.
  if (auto keys = chord.size() == 1 ? keys_for_character(chord[0]) : std::nullopt) return *keys;
  const bool ends_in_plus = chord.ends_with("++");
  std::vector<std::string_view> names = split(chord.substr(0, chord.size() - (ends_in_plus ? 2 : 0)), '+');
  if (ends_in_plus) names.emplace_back("+");
  if (names.size() > kMostKeysInChord)
    throw Error(Code::limit_exceeded, fmt::format("a chord has at most {} keys", kMostKeysInChord));
  Keys all;
  for (const std::string_view name : names) {
    const std::optional<Keys> keys = keys_called(trim(name));
    if (!keys) {
      throw Error(
          Code::invalid_argument,
          fmt::format("no key is called {}; join names such as ctrl, enter, f5 and a with '+'", quote(name)));
    }
    for (const std::string& key : *keys) {
      if (std::ranges::count(all, key) == 0) all.push_back(key);
    }
  }
  return all;
}

}  // namespace dsec::node
