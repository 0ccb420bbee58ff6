#include "net/gateway/filter_object.h"

asm(".pushsection .rodata\n"
    ".balign 8\n"
    "dsec_filter_begin: .incbin \"" DSEC_FILTER_OBJECT
    "\"\n"
    "dsec_filter_end:\n"
    ".popsection");

// NOLINTNEXTLINE(*-avoid-c-arrays, readability-identifier-naming): the assembler's labels.
extern "C" const char dsec_filter_begin[], dsec_filter_end[];

namespace dsec::net {

std::string_view filter_object() { return {&dsec_filter_begin[0], &dsec_filter_end[0]}; }

}  // namespace dsec::net
