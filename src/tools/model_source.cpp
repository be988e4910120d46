#include "tools/model_source.hpp"

#include "base/file_watch.hpp"
#include "runtime/load/load.hpp"
#include "runtime/load/model_file.hpp"

namespace tindra {

Model ModelSource::read() const { return read({}); }

Model ModelSource::read(const ReadOptions& options) const {
  ReadOptions all = options;
  all.overrides = overrides_;
  return is_file_ ? read_model(path_, all) : read_model(bytes_, owner_, all);
}

Session ModelSource::open(const SessionOptions& options) const {
  require_hardware(options);
  return open_to_plan(options);
}

Session ModelSource::open_to_plan(const SessionOptions& options) const {
  if (overrides_) return FileWatch().run([&] { return open_session(read(reading_for(options)), options); });
  return is_file_ ? open_model(path_, options) : open_model(bytes_, options);
}

}  // namespace tindra
