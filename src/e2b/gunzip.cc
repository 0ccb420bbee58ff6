#include "e2b/gunzip.h"

#include <isa-l/igzip_lib.h>

#include <optional>

#include "base/error.h"
#include "base/units.h"

namespace dsec::e2b {
namespace {

class Gunzip : public async::Input {
 public:
  explicit Gunzip(async::Input& packed) : packed_(packed) {
    isal_inflate_init(&state_);
    state_.crc_flag = ISAL_GZIP_NO_HDR_VER;
  }

  async::Task<size_t> read(std::span<char> buffer) override {
    for (;;) {
      if (const size_t count = inflate(buffer); count > 0) co_return count;
      if (state_.avail_in > 0) continue;
      const size_t count = co_await packed_.read(window_);
      if (count == 0 && state_.block_state == ISAL_BLOCK_FINISH) co_return 0;
      if (count == 0) throw Error(Code::invalid_argument, "the body's gzip is cut short");
      state_.next_in = reinterpret_cast<uint8_t*>(window_.data());
      state_.avail_in = count;
    }
  }

  void abandon() override { packed_.abandon(); }

 private:
  size_t inflate(std::span<char> buffer) {
    if (state_.block_state == ISAL_BLOCK_FINISH) {
      if (state_.avail_in == 0) return 0;
      isal_inflate_reset(&state_);  // For another member.
      header_.emplace();
    }
    int status = ISAL_DECOMP_OK;
    if (header_ && state_.avail_in > 0) {
      status = isal_read_gzip_header(&state_, &*header_);
      if (status == ISAL_DECOMP_OK) header_.reset();
    }
    state_.next_out = reinterpret_cast<uint8_t*>(buffer.data());
    state_.avail_out = buffer.size();
    if (!header_) status = isal_inflate(&state_);
    if (status < 0) throw Error(Code::invalid_argument, "the body is not valid gzip");
    return buffer.size() - state_.avail_out;
  }

  async::Input& packed_;
  std::string window_ = std::string(64 * kKiB, '\0');
  inflate_state state_{};
  std::optional<isal_gzip_header> header_{std::in_place};  // isal_inflate() forgets one that comes in pieces.
};

}  // namespace

std::unique_ptr<async::Input> gunzip(async::Input& packed) { return std::make_unique<Gunzip>(packed); }

}  // namespace dsec::e2b
