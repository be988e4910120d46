#include <sndfile.h>

#include <memory>
#include <string_view>

#include "base/error.hpp"
#include "base/loaded_library.hpp"
#include "formats/codec_library/memory_stream.hpp"
#include "formats/sound/sound.hpp"
#include "formats/tensor_files/little_endian.hpp"

namespace tindra {
namespace {

struct LibSndfile : LoadedLibrary {
  LibSndfile() : LoadedLibrary(TINDRA_SNDFILE_LIBRARY, "read WAV") {}

  TINDRA_LOADED_FUNCTION(sf_close);
  TINDRA_LOADED_FUNCTION(sf_open_virtual);
  TINDRA_LOADED_FUNCTION(sf_readf_float);
  TINDRA_LOADED_FUNCTION(sf_strerror);
};

// libsndfile takes what is left of a truncated file for all of it.
void require_whole_wav(std::string_view content) {
  // A program that writes to a pipe cannot go back for the size, and claims about 2 or 4 GiB.
  constexpr std::uint64_t kUnknownSize = 0x7FFF'0000;
  LittleEndianReader header(content, "the WAV file");
  if (header.take(4) != "RIFF") return;
  // The size should leave out these 8 bytes, but some programs count them.
  const std::uint64_t size = header.number(4);
  TINDRA_REQUIRE(size <= content.size() || size >= kUnknownSize, kInvalidFile,
                 "the WAV file is truncated: it has {} of {} bytes", content.size(), size + 8);
}

}  // namespace

Sound decode_wav(std::span<const std::byte> bytes) {
  static const LibSndfile library;
  require_whole_wav({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
  MemoryStream stream({reinterpret_cast<const std::uint8_t*>(bytes.data()), bytes.size()});
  SF_VIRTUAL_IO callbacks{.get_filelen = [](void* from) -> sf_count_t { return MemoryStream::at(from).size(); },
                          .seek = [](sf_count_t by, int whence, void* from) -> sf_count_t {
                            return MemoryStream::at(from).seek(by, whence);
                          },
                          .read = [](void* out, sf_count_t count, void* from) -> sf_count_t {
                            return MemoryStream::at(from).read(out, count);
                          },
                          .tell = [](void* from) -> sf_count_t { return MemoryStream::at(from).position(); }};
  SF_INFO info{};
  const std::unique_ptr<SNDFILE, int (*)(SNDFILE*)> file(library.sf_open_virtual(&callbacks, SFM_READ, &info, &stream),
                                                         library.sf_close);
  TINDRA_REQUIRE(file != nullptr, kInvalidFile, "the WAV file is damaged or of a rare kind ({})",
                 library.sf_strerror(nullptr));
  Sound sound = blank_sound(info.frames, info.channels, info.samplerate);
  const sf_count_t frames = library.sf_readf_float(file.get(), sound.samples.mutable_data<float>(), info.frames);
  TINDRA_REQUIRE(frames == info.frames, kInvalidFile, "the WAV file is damaged: {} of its {} samples can be read",
                 frames, info.frames);
  return sound;
}

}  // namespace tindra
