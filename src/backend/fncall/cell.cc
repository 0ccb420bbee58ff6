#include "backend/fncall/cell.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include "backend/container/root_fs.h"
#include "backend/fncall/supervision.h"
#include "backend/fncall/work_files.h"
#include "base/on_failure.h"

namespace dsec::backend {
namespace {

// Before Linux 6.7, F_SEAL_WRITE would forbid even a read-only shared mapping.
void fill_input(int file, std::string_view bytes) {
  write_all(file, bytes);
  check(::lseek(file, 0, SEEK_SET), "rewind stdin");
  check(::fcntl(file, F_ADD_SEALS, F_SEAL_SEAL | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_FUTURE_WRITE),
        "seal stdin");
}

// Code can make its compiler leave anything, so that is a failure of the build.
void keep_build(int root, Ran& ran) {
  try {
    ran.built = take_work_directory(root);
  } catch (const Error& error) {
    if (error.fault() == Fault::platform) throw;
    ran.exit.exit_code = 1;
    ran.error_output += fmt::format("dsec: {}\n", error.what());
  }
}

}  // namespace

Cell::Cell(const LaneSite& site, RoomGroup& group, const Interpreter* interpreter, bool renews_network)
    : room_(site, group), is_warm_(interpreter != nullptr) {
  const OnFailure undo([this] { end(); });
  room_.open({is_warm_ ? spawner::Room::Kind::warm_cell : spawner::Room::Kind::cold_cell, renews_network});
  {
    Packet from_init = room_.await(wire::Type::data);
    init_ = std::move(from_init.fds.at(spawner::kCellPidfd));
    if (is_warm_) interpreter->fork_into(room_, from_init.fds);
  }
  room_.await(wire::Type::done);
}

void Cell::end() const {
  try {
    if (init_) end_container(init_.get());
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the kernel holds a process, and nothing more can
                            // be done.
  }
}

Ran Cell::run(const Run& run) {
  const int root = room_.root.get();
  place_files(root, *run.files, room_.site.account);
  fill_input(room_.input.get(), run.input);
  if (run.limits.gpu != nullptr) add_devices(room_.dev.get(), run.limits.gpu->nodes);
  room_.set_limits(run.limits);
  const std::string order =
      is_warm_ ? Interpreter::order_for(run) : wire::encode(room_.site.spell_out(run.program));
  Ran ran = supervise(room_, init_.get(), is_warm_, run, order);
  if (run.builds && ran.exit.exit_code == 0) keep_build(root, ran);
  if (!run.builds || ran.exit.exit_code != 0) fetch_files(root, run.fetch, ran);
  return ran;
}

}  // namespace dsec::backend
