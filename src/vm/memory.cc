#include "vm/memory.h"

#include <fcntl.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>

#include "tree/holes.h"
#include "vm/plan.h"

namespace dsec::vm {
namespace {

constexpr uint64_t kWorthMapping = 64 * kKiB;
constexpr size_t kMostMappings = 8192;  // The kernel allows a process 65,530, and each may split another.
constexpr size_t kTemplatesGapPages = 256;
constexpr size_t kMostRunsInImage = 2048;
constexpr size_t kPagesAtOnce = 64;

// Of an entry in /proc/PID/pagemap.
constexpr uint64_t kIsOfFile = uint64_t{1} << 61;
constexpr uint64_t kIsSwappedOrPresent = uint64_t{3} << 62;

void mark(std::vector<bool>& pages, const std::vector<trunk::Extent>& runs) {
  for (const auto& [offset, bytes] : runs)
    std::fill_n(pages.begin() + static_cast<ptrdiff_t>(offset / kPage), bytes / kPage, true);
}

std::vector<trunk::Extent> gaps_in(const std::vector<bool>& pages) {
  std::vector<trunk::Extent> gaps;
  for (size_t page = 0, end = 0; page < pages.size(); ++page) {
    if (!pages[page]) continue;
    if (page > end) gaps.push_back({end * kPage, (page - end) * kPage});
    end = page + 1;
  }
  return gaps;
}

void fill_small_gaps(std::vector<bool>& pages) {
  std::vector<trunk::Extent> gaps = gaps_in(pages);
  std::erase_if(gaps, [](const trunk::Extent& gap) { return gap.bytes >= kTemplatesGapPages * kPage; });
  mark(pages, gaps);
}

void fill_smallest_gaps(std::vector<bool>& pages) {
  std::vector<trunk::Extent> gaps = gaps_in(pages);
  std::ranges::sort(gaps, {}, &trunk::Extent::bytes);
  gaps.resize(gaps.size() - std::min(gaps.size(), kMostRunsInImage - 1));
  mark(pages, gaps);
}

}  // namespace

Fd make_stand_in(uint64_t bytes, const std::vector<MapPiece>& pieces) {
  const MapHeader header{.pieces = pieces.size()};
  Fd file = make_memory_file("stand-in", {reinterpret_cast<const char*>(&header), sizeof header});
  check(::pwrite(file.get(), pieces.data(), pieces.size() * sizeof(MapPiece), sizeof header),
        "list a guest's pages");
  check(::ftruncate(file.get(), static_cast<off_t>(bytes)), "size a guest's memory");
  return file;
}

Memory::Memory(uint64_t bytes, std::span<const StateFile> bases, const StateFile* own, bool is_own_shared)
    : bytes_(bytes) {
  std::vector<MapPiece> pieces;
  const auto add = [&](const StateFile& state, bool is_base) {
    uint64_t from = StateFile::kFirstPageAt;
    for (const trunk::Extent& run : state.description().runs) {
      if (run.offset > bytes || run.bytes > bytes - run.offset)
        throw damaged_snapshot("it is of a larger guest");
      const bool is_mapped =
          is_base || (is_own_shared && run.bytes >= kWorthMapping && inherited_.size() < kMostMappings);
      if (is_mapped) (is_base ? of_base_ : inherited_).push_back(run);
      pieces.push_back(
          {state.fd(), std::exchange(from, from + run.bytes), run.offset, run.bytes, !is_mapped});
    }
  };
  for (const StateFile& base : bases) add(base, true);
  if (own != nullptr) add(*own, false);
  stand_in_ = make_stand_in(bytes, pieces);
}

void Memory::find_in(pid_t qemu) {
  MapHeader header;
  check(::pread(stand_in(), &header, sizeof header, 0), "find a guest's memory");
  if (header.address == 0) throw Error(Code::missing_feature, "this QEMU has not loaded dsec-mapper.so");
  qemu_ = qemu;
  address_ = header.address;
  // The list may be long, and has served.
  ::fallocate(stand_in(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, static_cast<off_t>(bytes_));
}

// A page that the guest has written is no longer a file's.
std::vector<bool> Memory::find_changed_pages() const {
  std::vector<bool> pages(bytes_ / kPage);
  const Fd map = open_at(AT_FDCWD, "/proc/" + std::to_string(qemu_) + "/pagemap", O_RDONLY);
  check(::lseek(map.get(), static_cast<off_t>(address_ / kPage * sizeof(uint64_t)), SEEK_SET),
        "seek in a map");
  std::vector<uint64_t> entries(8192);
  for (size_t first = 0; first < pages.size(); first += entries.size()) {
    entries.resize(std::min(entries.size(), pages.size() - first));
    const std::span buffer(reinterpret_cast<char*>(entries.data()), entries.size() * sizeof(uint64_t));
    if (read_full(map.get(), buffer) < buffer.size())
      throw system_error("read a guest's map of pages", ESRCH);
    for (size_t index = 0; index < entries.size(); ++index)
      pages[first + index] = (entries[index] & kIsSwappedOrPresent) != 0 && (entries[index] & kIsOfFile) == 0;
  }
  mark(pages, inherited_);
  return pages;
}

void Memory::save(StateWriter& writer, Form form) const {
  Pages pages = find_changed_pages();
  Pages needs_zeros(pages.size());
  mark(needs_zeros, of_base_);
  if (form == Form::as_template) fill_small_gaps(pages);
  if (form == Form::lone_base) mark(pages, of_base_);
  if (form == Form::base_over_others || form == Form::lone_base) {
    Pages needed(pages.size());
    read(pages, needs_zeros,
         [&](uint64_t offset, std::string_view run) { mark(needed, {{offset, run.size()}}); });
    pages = std::move(needed);
    fill_smallest_gaps(pages);
  }
  read(pages, form == Form::own ? needs_zeros : pages, std::bind_front(&StateWriter::add, &writer));
}

void Memory::read(const Pages& pages, const Pages& needs_zeros,
                  const std::function<void(uint64_t, std::string_view)>& take) const {
  std::string buffer(kPagesAtOnce * kPage, '\0');
  for (size_t first = 0, count = 0; first < pages.size(); first += std::max<size_t>(count, 1)) {
    for (count = 0; count < kPagesAtOnce && first + count < pages.size() && pages[first + count];) ++count;
    if (count == 0) continue;
    const iovec here{buffer.data(), count * kPage};
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    const iovec there{reinterpret_cast<void*>(address_ + first * kPage), count * kPage};
    if (check(::process_vm_readv(qemu_, &here, 1, &there, 1, 0), "read a guest's memory") <
        static_cast<ssize_t>(here.iov_len))
      throw system_error("read a guest's memory", EFAULT);
    const auto part = [&](size_t from, size_t to) {
      return std::string_view(buffer).substr(from * kPage, (to - from) * kPage);
    };
    for (size_t from = 0, to = 0; from < count; from = to + 1) {
      for (to = from; to < count && (needs_zeros[first + to] || !tree::all_zeros(part(to, to + 1)));) ++to;
      if (to > from) take((first + from) * kPage, part(from, to));
    }
  }
}

}  // namespace dsec::vm
