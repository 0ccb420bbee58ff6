#pragma once

// What filter.bpf.c shares with the gateway. It is C too. Numbers are in the host's byte order.
// NOLINTBEGIN(*-avoid-c-arrays, *-macro-to-enum, *-macro-usage)

#include <linux/types.h>

#define DSEC_NAME_ADDRESSES 0xc6120000  // net/ranges.h has these as well.
#define DSEC_SANDBOX_ADDRESSES 0xc6130000
#define DSEC_RANGE_MASK 0xffff0000  // Of both.
#define DSEC_GATEWAY_ADDRESS 0xc6120001
#define DSEC_RELAY_PORT 1  // On the gateway's loopback, which no sandbox can address.
#define DSEC_MAX_ROWS 304
#define DSEC_MAX_LINKS 65536
#define DSEC_HEADER_BYTES 80  // IPv4 with no options, and TCP with all.

struct FilterRow {
  __u32 first;
  __u16 first_port;
  __u16 last_port;
  __u8 prefix;
  __u8 protocol;  // 0 for any.
  __u8 allows;
};

// By the index of the link's end in the gateway.
struct FilterLink {
  __u64 busy_until[4];  // For each kind of packet that has a rate.
  __u32 address;
  __u32 row_count;
  struct FilterRow rows[DSEC_MAX_ROWS];
};

enum FilterFate {
  DSEC_HELD,     // A SYN, until its server has answered.
  DSEC_REFUSED,  // And the kernel has said so.
  DSEC_DROPPED,  // Refused too, but the gateway must say so.
};

struct FilterEvent {
  __u32 link;
  __u8 fate;
  __u8 size;
  __u8 headers[DSEC_HEADER_BYTES];
};

// NOLINTEND(*-avoid-c-arrays, *-macro-to-enum, *-macro-usage)
