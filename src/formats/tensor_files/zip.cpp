#include "formats/tensor_files/zip.hpp"

#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>
#include <memory>
#include <vector>

#include "base/memory.hpp"
#include "base/text.hpp"
#include "formats/tensor_files/little_endian.hpp"
#include "formats/tensor_files/unicode.hpp"

namespace tindra {
namespace {

constexpr std::string_view kLocalHeader = "PK\x03\x04";
constexpr std::string_view kCentralHeader = "PK\x01\x02";
constexpr std::string_view kDirectoryEnd = "PK\x05\x06";
constexpr std::string_view kDirectoryEnd64 = "PK\x06\x06";
constexpr std::string_view kLocator64 = "PK\x06\x07";
constexpr std::size_t kDirectoryEndSize = 22;
constexpr std::size_t kLocator64Size = 20;
constexpr std::uint64_t kSeeZip64 = 0xFFFFFFFF;  // In a field of 32 bits: the value is in the zip64 extra field.
constexpr std::uint64_t kZip64Extra = 1;
constexpr std::uint64_t kZip64Version = 45;
constexpr std::uint64_t kStored = 0;
constexpr std::uint64_t kDeflated = 8;
constexpr std::uint64_t kEncryptedFlag = 1;
constexpr std::uint64_t kUtf8Flag = 0x800;

struct ZipMember {
  std::string_view name;
  std::uint64_t flags = 0;
  std::uint64_t method = 0;
  std::uint64_t checksum = 0;
  std::uint64_t packed_size = 0;
  std::uint64_t size = 0;
  std::uint64_t offset = 0;
};

void expect_record(LittleEndianReader& reader, std::string_view signature) {
  TINDRA_REQUIRE(reader.take(signature.size()) == signature, kInvalidFile, "the archive is damaged");
}

LittleEndianReader reader_at(std::string_view archive, std::uint64_t offset) {
  LittleEndianReader reader(archive, "the archive");
  reader.take(offset);
  return reader;
}

std::uint64_t add_to_checksum(std::uint64_t checksum, std::string_view bytes) {
  if (bytes.empty()) return checksum;  // zlib takes a null pointer as a request to start again.
  return crc32_z(checksum, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

std::string_view find_directory(std::string_view archive) {
  const std::size_t end = archive.size() < kDirectoryEndSize
                              ? std::string_view::npos
                              : archive.rfind(kDirectoryEnd, archive.size() - kDirectoryEndSize);
  TINDRA_REQUIRE(end != std::string_view::npos, kInvalidFile,
                 "the archive is truncated: its list of members is missing");
  LittleEndianReader record = reader_at(archive, end + 12);
  std::size_t width = 4;
  if (end >= kLocator64Size && archive.substr(end - kLocator64Size).starts_with(kLocator64)) {
    record = reader_at(archive, reader_at(archive, end - kLocator64Size + 8).number(8));
    expect_record(record, kDirectoryEnd64);
    record.take(36);
    width = 8;
  }
  const std::uint64_t size = record.number(width);
  return reader_at(archive, record.number(width)).take(size);
}

ZipMember read_member(LittleEndianReader& directory) {
  ZipMember member;
  expect_record(directory, kCentralHeader);
  directory.take(4);  // Versions.
  member.flags = directory.number(2);
  member.method = directory.number(2);
  directory.take(4);  // Time and date.
  member.checksum = directory.number(4);
  member.packed_size = directory.number(4);
  member.size = directory.number(4);
  const std::uint64_t name_size = directory.number(2);
  const std::uint64_t extra_size = directory.number(2);
  const std::uint64_t comment_size = directory.number(2);
  directory.take(8);  // Disk and attributes.
  member.offset = directory.number(4);
  member.name = directory.take(name_size);
  for (LittleEndianReader extras(directory.take(extra_size), "the archive"); !extras.at_end();) {
    const std::uint64_t kind = extras.number(2);
    LittleEndianReader extra(extras.take(extras.number(2)), "the archive");
    for (std::uint64_t* field : {&member.size, &member.packed_size, &member.offset}) {
      if (kind == kZip64Extra && *field == kSeeZip64) *field = extra.number(8);
    }
  }
  directory.take(comment_size);
  return member;
}

std::string_view packed_content(std::string_view archive, const ZipMember& member) {
  LittleEndianReader reader = reader_at(archive, member.offset);
  expect_record(reader, kLocalHeader);
  reader.take(22);  // Repeats the directory, or is left blank.
  const std::uint64_t name_size = reader.number(2);
  reader.take(name_size + reader.number(2));
  return reader.take(member.packed_size);
}

Buffer inflate_exactly(std::string_view packed, std::uint64_t size) {
  constexpr std::uint64_t kBestRatio = 1032;  // Of any deflate stream.
  TINDRA_REQUIRE(size / kBestRatio <= packed.size(), kInvalidFile, "its size is wrong: the archive is damaged");
  Buffer content(size + 1);  // The spare byte shows a stream that runs on.
  z_stream stream{};
  TINDRA_REQUIRE(inflateInit2(&stream, -MAX_WBITS) == Z_OK, kLimitExceeded, "there is no memory left to inflate it");
  const std::unique_ptr<z_stream, int (*)(z_stream*)> closer(&stream, inflateEnd);
  const auto* in = reinterpret_cast<const Bytef*>(packed.data());
  auto* out = reinterpret_cast<Bytef*>(content.data());
  stream.next_in = in;
  stream.next_out = out;
  int status = Z_OK;
  while (status == Z_OK) {
    constexpr std::size_t kStep = std::size_t{1} << 30U;  // zlib counts in 32 bits.
    stream.avail_in = static_cast<uInt>(std::min<std::size_t>(kStep, packed.size() - (stream.next_in - in)));
    stream.avail_out = static_cast<uInt>(std::min<std::size_t>(kStep, content.size() - (stream.next_out - out)));
    status = inflate(&stream, Z_NO_FLUSH);
  }
  TINDRA_REQUIRE(status == Z_STREAM_END && stream.next_out == out + size, kInvalidFile,
                 "it cannot be inflated: the archive is damaged");
  return content;
}

void visit_member(std::string_view archive, const ZipMember& member,
                  FunctionRef<void(std::string_view, std::string_view)> visit) {
  TINDRA_REQUIRE((member.flags & kEncryptedFlag) == 0, kUnsupported, "it is encrypted");
  TINDRA_REQUIRE(member.method == kStored || member.method == kDeflated, kUnsupported,
                 "its compression method {} is not supported. Save it with numpy.savez_compressed", member.method);
  std::string_view content = packed_content(archive, member);
  Buffer inflated;
  if (member.method == kDeflated) {
    inflated = inflate_exactly(content, member.size);
    content = {reinterpret_cast<const char*>(inflated.data()), static_cast<std::size_t>(member.size)};
  }
  TINDRA_REQUIRE(content.size() == member.size && add_to_checksum(0, content) == member.checksum, kInvalidFile,
                 "its checksum is wrong: the archive is damaged");
  visit(member.name, content);
}

struct ZipField {
  std::uint64_t value;
  std::size_t width;
};

std::string encode_fields(std::initializer_list<ZipField> fields) {
  std::string bytes;
  for (const ZipField field : fields) append_number(bytes, field.value, field.width);
  return bytes;
}

}  // namespace

void read_zip(std::string_view archive, FunctionRef<void(std::string_view, std::string_view)> visit) {
  std::vector<ZipMember> members;
  std::uint64_t allowance = std::max<std::uint64_t>(kMaxInflatedBytes, archive.size());
  for (LittleEndianReader directory(find_directory(archive), "the archive"); !directory.at_end();) {
    const ZipMember& member = members.emplace_back(read_member(directory));
    TINDRA_REQUIRE(member.size <= allowance, kLimitExceeded,
                   "the archive inflates to more than the limit of {} GiB. Save it without compression",
                   kMaxInflatedBytes >> 30U);
    allowance -= member.size;
  }
  for (const ZipMember& member : members) {
    with_context([&] { return fmt::format("the member '{}'", printable(member.name)); },
                 [&] { visit_member(archive, member, visit); });
  }
}

// Always as zip64, so that small and huge archives take the same path.
void ZipWriter::add(std::string_view name, std::initializer_list<std::string_view> content) {
  TINDRA_REQUIRE(name.size() <= 0xFFFF, kLimitExceeded, "a name of {} bytes is too long for an archive", name.size());
  std::uint64_t size = 0;
  std::uint64_t checksum = 0;
  for (const std::string_view part : content) {
    size += part.size();
    checksum = add_to_checksum(checksum, part);
  }
  constexpr std::uint64_t kFirstDay = 0x21;  // 1 January 1980: equal tensors give equal files.
  const std::string common = encode_fields({{kZip64Version, 2},
                                            {utf8_to_utf32(name) ? kUtf8Flag : 0, 2},
                                            {kStored, 2},
                                            {0, 2},
                                            {kFirstDay, 2},
                                            {checksum, 4},
                                            {kSeeZip64, 4},
                                            {kSeeZip64, 4},
                                            {name.size(), 2}});
  directory_ += fmt::format("{}{}{}{}{}{}", kCentralHeader, encode_fields({{kZip64Version, 2}}), common,
                            encode_fields({{28, 2}, {0, 2}, {0, 8}, {kSeeZip64, 4}}), name,
                            encode_fields({{kZip64Extra, 2}, {24, 2}, {size, 8}, {size, 8}, {file_.size(), 8}}));
  file_.write(fmt::format("{}{}{}{}{}", kLocalHeader, common, encode_fields({{20, 2}}), name,
                          encode_fields({{kZip64Extra, 2}, {16, 2}, {size, 8}, {size, 8}})));
  for (const std::string_view part : content) file_.write(part);
  ++member_count_;
}

void ZipWriter::commit() {
  const std::uint64_t start = file_.size();
  file_.write(directory_);
  // NumPy knows an empty archive only by its starting with the plain end record.
  if (member_count_ != 0) {
    const std::uint64_t end = file_.size();
    file_.write(kDirectoryEnd64);
    file_.write(encode_fields({{44, 8}, {kZip64Version, 2}, {kZip64Version, 2}, {0, 8}}));
    file_.write(encode_fields({{member_count_, 8}, {member_count_, 8}, {directory_.size(), 8}, {start, 8}}));
    file_.write(kLocator64);
    file_.write(encode_fields({{0, 4}, {end, 8}, {1, 4}}));
  }
  const std::uint64_t count = std::min<std::uint64_t>(member_count_, 0xFFFF);
  file_.write(kDirectoryEnd);
  file_.write(encode_fields({{0, 4},
                             {count, 2},
                             {count, 2},
                             {std::min<std::uint64_t>(directory_.size(), kSeeZip64), 4},
                             {std::min(start, kSeeZip64), 4},
                             {0, 2}}));
  file_.commit();
}

}  // namespace tindra
