#include "tar/decompress.h"

#include <bzlib.h>
#include <isa-l/igzip_lib.h>
#include <lzma.h>
#include <zstd.h>
#include <zstd_errors.h>

#include <algorithm>
#include <optional>
#include <vector>

#include "base/error.h"
#include "base/text.h"
#include "base/units.h"
#include "tar/pax.h"

namespace dsec::tar {
namespace {

using namespace std::string_view_literals;

constexpr int kLargestWindowBits = 28;  // 256 MiB, four times what `xz -9` asks for.

Error damaged(std::string_view format, std::string_view reason) {
  return {Code::invalid_archive,
          "can't decompress the " + std::string(format) + " stream: " + std::string(reason)};
}

class Codec {
 public:
  Codec() = default;
  Codec(const Codec&) = delete;
  Codec& operator=(const Codec&) = delete;
  virtual ~Codec() = default;

  // Advances both. `in` is empty only at the end of the input. True if the stream may end here.
  virtual bool run(std::string_view& in, std::span<char>& out) = 0;
};

class Plain final : public Codec {
  bool run(std::string_view& in, std::span<char>& out) override {
    const size_t count = in.copy(out.data(), out.size());
    in.remove_prefix(count);
    out = out.subspan(count);
    return true;
  }
};

// ISA-L is about three times as quick as zlib.
class Gzip final : public Codec {
 public:
  Gzip() {
    isal_inflate_init(&stream_);
    stream_.crc_flag = ISAL_GZIP_NO_HDR_VER;
  }

  bool run(std::string_view& in, std::span<char>& out) override {
    if (stream_.block_state == ISAL_BLOCK_FINISH) {
      in.remove_prefix(std::min(in.find_first_not_of('\0'), in.size()));  // Padding, as gzip allows.
      if (in.empty()) return true;
      isal_inflate_reset(&stream_);
      header_.emplace();
    }
    stream_.next_in = reinterpret_cast<uint8_t*>(const_cast<char*>(in.data()));
    stream_.avail_in = in.size();
    stream_.next_out = reinterpret_cast<uint8_t*>(out.data());
    stream_.avail_out = out.size();
    const int status = header_ ? isal_read_gzip_header(&stream_, &*header_) : isal_inflate(&stream_);
    if (status == ISAL_INCORRECT_CHECKSUM) throw damaged("gzip", "its checksum is wrong");
    if (status < 0) throw damaged("gzip", header_ ? "a header is corrupt" : "its data is corrupt");
    if (status == ISAL_DECOMP_OK) header_.reset();
    in.remove_prefix(in.size() - stream_.avail_in);
    out = out.last(stream_.avail_out);
    return stream_.block_state == ISAL_BLOCK_FINISH;
  }

 private:
  inflate_state stream_{};
  // While a member's header is being read. isal_inflate() would forget one that comes in two pieces.
  std::optional<isal_gzip_header> header_{std::in_place};
};

class Zstd final : public Codec {
 public:
  Zstd() {
    if (context_ == nullptr) throw std::bad_alloc();
    ZSTD_DCtx_setParameter(context_, ZSTD_d_windowLogMax, kLargestWindowBits);
  }
  ~Zstd() override { ZSTD_freeDCtx(context_); }

  bool run(std::string_view& in, std::span<char>& out) override {
    if (in.empty() && between_frames_) return true;
    ZSTD_inBuffer source{in.data(), in.size(), 0};
    ZSTD_outBuffer target{out.data(), out.size(), 0};
    const size_t status = ZSTD_decompressStream(context_, &target, &source);
    if (ZSTD_getErrorCode(status) == ZSTD_error_frameParameter_windowTooLarge) {
      throw damaged("zstd", "its window is over 256 MiB; compress it with --long=28 or less");
    }
    if (ZSTD_isError(status) != 0) throw damaged("zstd", ZSTD_getErrorName(status));
    in.remove_prefix(source.pos);
    out = out.subspan(target.pos);
    between_frames_ = status == 0;
    return between_frames_;
  }

 private:
  ZSTD_DCtx* context_ = ZSTD_createDCtx();
  bool between_frames_ = false;
};

class Xz final : public Codec {
 public:
  Xz() {
    const uint64_t memory = (uint64_t{1} << kLargestWindowBits) + kMiB;
    if (lzma_stream_decoder(&stream_, memory, LZMA_CONCATENATED) != LZMA_OK) throw std::bad_alloc();
  }
  ~Xz() override { lzma_end(&stream_); }

  bool run(std::string_view& in, std::span<char>& out) override {
    stream_.next_in = reinterpret_cast<const uint8_t*>(in.data());
    stream_.avail_in = in.size();
    stream_.next_out = reinterpret_cast<uint8_t*>(out.data());
    stream_.avail_out = out.size();
    const lzma_ret status = lzma_code(&stream_, in.empty() ? LZMA_FINISH : LZMA_RUN);
    if (status == LZMA_MEM_ERROR) throw std::bad_alloc();
    if (status == LZMA_MEMLIMIT_ERROR) throw damaged("xz", "its dictionary is over 256 MiB");
    if (status != LZMA_OK && status != LZMA_STREAM_END && status != LZMA_BUF_ERROR) {
      throw damaged("xz", "its data is corrupt");
    }
    in.remove_prefix(in.size() - stream_.avail_in);
    out = out.last(stream_.avail_out);
    return status == LZMA_STREAM_END;
  }

 private:
  lzma_stream stream_{};
};

class Bzip2 final : public Codec {
 public:
  ~Bzip2() override { BZ2_bzDecompressEnd(&stream_); }

  bool run(std::string_view& in, std::span<char>& out) override {
    if (stream_.state == nullptr) {  // Between two streams.
      if (in.empty()) return true;
      if (BZ2_bzDecompressInit(&stream_, 0, 0) != BZ_OK) throw std::bad_alloc();
    }
    stream_.next_in = const_cast<char*>(in.data());
    stream_.avail_in = in.size();
    stream_.next_out = out.data();
    stream_.avail_out = out.size();
    const int status = BZ2_bzDecompress(&stream_);
    if (status != BZ_OK && status != BZ_STREAM_END) throw damaged("bzip2", "its data is corrupt");
    in.remove_prefix(in.size() - stream_.avail_in);
    out = out.last(stream_.avail_out);
    if (status == BZ_STREAM_END) BZ2_bzDecompressEnd(&stream_);
    return status == BZ_STREAM_END;
  }

 private:
  bz_stream stream_{};
};

// A plain tar begins with a member's name, and that may be any codec's magic.
bool begins_with_header(std::string_view start) {
  constexpr size_t kChecksumAt = 148;
  constexpr size_t kChecksumBytes = 8;
  if (start.size() < kBlock) return false;
  unsigned sum = 0;
  for (size_t at = 0; at < kBlock; ++at)
    sum += at >= kChecksumAt && at < kChecksumAt + kChecksumBytes ? ' ' : static_cast<uint8_t>(start[at]);
  const std::string_view field = start.substr(kChecksumAt, kChecksumBytes);
  return parse_number<unsigned>(trim(field.substr(0, field.find('\0'))), 8) == sum;
}

std::unique_ptr<Codec> codec_for(std::string_view start) {
  if (begins_with_header(start)) return std::make_unique<Plain>();
  if (start.starts_with("BZh") && start.substr(std::min<size_t>(4, start.size())).starts_with("1AY&SY"))
    return std::make_unique<Bzip2>();
  if (start.starts_with("\x1f\x8b\x08")) return std::make_unique<Gzip>();
  if (start.starts_with("\xfd\x37zXZ\0"sv)) return std::make_unique<Xz>();
  const bool skippable_frame =
      start.size() > 4 && (start[0] & 0xf0) == 0x50 && start.substr(1, 3) == "*M\x18";
  if (start.starts_with("\x28\xb5\x2f\xfd") || skippable_frame) return std::make_unique<Zstd>();
  return std::make_unique<Plain>();
}

class Decompressor {
 public:
  explicit Decompressor(const Input& input) : input_(input) {
    refill(kBlock);
    codec_ = codec_for(pending_);
  }

  size_t read(std::span<char> buffer) {
    std::span<char> out = buffer;
    while (!out.empty() && !ended_) {
      if (pending_.empty()) refill(1);
      const bool drained = pending_.empty();
      const size_t room = out.size();
      const bool may_end = codec_->run(pending_, out);
      ended_ = drained && may_end;
      if (drained && !may_end && out.size() == room) {
        throw Error(Code::invalid_archive, "the archive is truncated: its compressed stream ends early");
      }
    }
    return buffer.size() - out.size();
  }

 private:
  void refill(size_t at_least) {
    size_t filled = 0;
    while (filled < at_least && !input_ended_) {
      const size_t count = input_(std::span(buffer_).subspan(filled));
      input_ended_ = count == 0;
      filled += count;
    }
    pending_ = {buffer_.data(), filled};
  }

  const Input& input_;
  std::vector<char> buffer_ = std::vector<char>(256 * kKiB);
  std::string_view pending_;
  std::unique_ptr<Codec> codec_;
  bool input_ended_ = false;
  bool ended_ = false;
};

}  // namespace

Input decompress(const Input& input) {
  return
      [state = std::make_shared<Decompressor>(input)](std::span<char> buffer) { return state->read(buffer); };
}

}  // namespace dsec::tar
