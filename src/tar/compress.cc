#include "tar/compress.h"

#include <isa-l/igzip_lib.h>

#include <vector>

#include "base/error.h"
#include "base/units.h"

namespace dsec::tar {

void gzip(const std::function<void(const Output&)>& produce, const Output& output) {
  std::vector<uint8_t> tables(ISAL_DEF_LVL2_DEFAULT);
  std::vector<uint8_t> buffer(256 * kKiB);
  const auto stream = std::make_unique<isal_zstream>();
  isal_deflate_init(stream.get());
  stream->gzip_flag = IGZIP_GZIP;
  stream->level = 2;
  stream->level_buf = tables.data();
  stream->level_buf_size = tables.size();
  const Output compress = [&](std::string_view data) {
    stream->next_in = reinterpret_cast<uint8_t*>(const_cast<char*>(data.data()));
    stream->avail_in = data.size();
    while (stream->end_of_stream != 0 ? stream->internal_state.state != ZSTATE_END : stream->avail_in > 0) {
      stream->next_out = buffer.data();
      stream->avail_out = buffer.size();
      if (isal_deflate(stream.get()) != COMP_OK) throw Error(Code::internal, "gzip failed");
      output({reinterpret_cast<const char*>(buffer.data()), buffer.size() - stream->avail_out});
    }
  };
  produce(compress);
  stream->end_of_stream = 1;
  compress("");
}

}  // namespace dsec::tar
