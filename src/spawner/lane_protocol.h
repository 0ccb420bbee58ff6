#pragma once

#include <cstdint>
#include <string>
#include <tuple>
#include <vector>

// A lane runs FnCall's programs one after another, each in a new cell. Its keeper is started as a container
// is, with the packet kStartLane, and has the lane's user namespace. It ends, and all below it, when the node
// closes its socket. On that socket it says `done` once, and then takes Rooms. Each Room has a channel of its
// own, on which a `failure` frame can take the place of any other:
//
//   a cell     its PID 1       `data`, with the descriptors of CellFd
//              its program     `done`, once it is within the cell's limits and has given up its rights
//              node            an order: a Program, or what warm_python.py reads
//              its parent      `exit`, with an Ending
//
// In a warm cell PID 1 starts no program. The node has the lane's interpreter fork one into it, and
// backend/fncall/warm_python.py describes that channel.
namespace dsec::spawner {

inline constexpr const char* kStartLane = "lane";
inline constexpr const char* kWorkDirectory = "/fncall";

struct Program {
  std::vector<std::string> argv;
  std::vector<std::string> env;

  auto fields() { return std::tie(argv, env); }
};

struct Room {
  enum class Kind : uint8_t { cold_cell, warm_cell, interpreter };

  Kind kind = Kind::cold_cell;
  bool renews_network = false;  // Cells are in the keeper's network namespace.
  uint32_t uid = 0;
  uint32_t gid = 0;
  std::vector<std::string> groups;  // In decimal.
  Program interpreter;

  auto fields() {
    return std::tie(kind, renews_network, uid, gid, groups, interpreter.argv, interpreter.env);
  }
};

// A Room's descriptors. From the last on, each takes a "0" to move the writer into a cgroup.
enum RoomFd : size_t { kChannel, kRoomRoot, kRoomDev, kRoomStdin, kRoomStdout, kRoomStderr, kRoomCgroups };

// A cold cell sends only the first.
enum CellFd : size_t { kCellPidfd, kCellChannel, kCellNamespaces };

struct Ending {
  int32_t wait_status = 0;

  auto fields() { return std::tie(wait_status); }
};

inline constexpr size_t kMaxLanePacketBytes = size_t{128} << 10;

}  // namespace dsec::spawner
