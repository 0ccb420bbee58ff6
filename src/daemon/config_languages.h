#pragma once

#include "daemon/config_value.h"
#include "fncall/languages.h"

namespace dsec::daemon {

// Each table under [fncall.languages] adds a language, or changes the keys that it has of a given one.
void read_languages(const Value& tables, fncall::Languages& languages);

}  // namespace dsec::daemon
