#include "tools/quantize/samples.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/cancellation.hpp"
#include "base/error.hpp"
#include "base/files.hpp"
#include "base/text.hpp"
#include "formats/image/image.hpp"
#include "formats/onnx/read/foreign_file.hpp"
#include "formats/onnx/wire.hpp"
#include "formats/tensor_files/tensor_files.hpp"
#include "runtime/run/inputs.hpp"
#include "tensor/convert.hpp"
#include "tensor/dtype.hpp"
#include "tensor/shape.hpp"
#include "tools/inputs/decoder_inputs.hpp"
#include "tools/inputs/input_files.hpp"
#include "tools/inputs/ports.hpp"

namespace tindra::quantizing {
namespace {

namespace fs = std::filesystem;

constexpr std::int64_t kFewSamples = 16;

bool is_folder(const fs::path& path) {
  std::error_code ignored;
  return fs::is_directory(path, ignored);
}

bool is_data_set(const fs::path& folder) {
  std::error_code ignored;
  return fs::exists(folder / "input_0.pb", ignored);
}

bool holds_samples(const fs::path& file) {
  const std::shared_ptr<const MappedFile> content = MappedFile::open(file);
  const FileFormat format = format_of(as_message(content->bytes()));
  return is_image(content->bytes()) || format == FileFormat::kNpy || format == FileFormat::kSafetensors ||
         format == FileFormat::kWav || tensor_format_by_name(file);
}

struct FolderContent {
  std::vector<fs::path> sources;
  std::vector<fs::path> others;
};

// Links to folders are not followed, since they may lead in a circle.
FolderContent list_folder(const fs::path& folder) {
  FolderContent content;
  std::error_code error;
  for (fs::recursive_directory_iterator entry(folder, error); !error && entry != fs::recursive_directory_iterator();
       entry.increment(error)) {
    const fs::path& path = entry->path();
    const bool is_hidden = path.filename().string().starts_with('.');
    if (is_hidden || is_data_set(path)) entry.disable_recursion_pending();
    if (is_hidden || (is_folder(path) && !is_data_set(path))) continue;
    std::error_code ignored;
    const bool is_source = is_data_set(path) || (entry->is_regular_file(ignored) && holds_samples(path));
    (is_source ? content.sources : content.others).push_back(path);
  }
  TINDRA_REQUIRE(!error, kFileAccess, "cannot list '{}': {}", folder.string(), error.message());
  TINDRA_REQUIRE(!content.sources.empty(), kInvalidArgument, "the folder '{}' has no tensors, pictures or sounds",
                 folder.string());
  std::ranges::sort(content.sources);
  std::ranges::sort(content.others);
  return content;
}

std::string label_of_source(const InputOptions& source) {
  return source.files.empty() ? "the data" : "'" + join(source.files, "', '") + "'";
}

// The shape of one sample in a stack: the stack's without its first axis if it has one more than the input, and
// otherwise with as many rows as the input's batch.
Shape sample_shape(const GraphPort& port, const Tensor& stack) {
  Shape shape = stack.shape();
  if (shape.empty() || stack.size() == 0 || !is_plain(stack.type())) return shape;
  const std::vector<DeclaredType::Axis>& axes = port.type.shape;
  if (port.type.has_shape && shape.size() == axes.size() + 1) {
    shape.erase(shape.begin());
  } else {
    shape[0] = axes.empty() ? 1 : std::max<std::int64_t>(axes[0].size, 1);
  }
  TINDRA_REQUIRE(fits(port.type, shape) && stack.size() >= element_count(shape), kInvalidArgument,
                 "the data for input '{}' has the shape {}, which is no stack of samples for {}", printable(port.name),
                 to_string(stack.shape()), to_string(port.type));
  return shape;
}

std::int64_t samples_in(const GraphPort& port, const Tensor& stack) {
  return stack.size() == 0 ? 1 : stack.size() / element_count(sample_shape(port, stack));
}

void require_finite(const std::string& name, const Tensor& tensor) {
  if (!is_float(tensor.type())) return;
  // A mask may well hold minus infinity.
  const bool is_mask = name_mentions(name, "mask");
  const auto is_usable = [&](float x) { return is_mask ? !std::isnan(x) : std::isfinite(x); };
  TINDRA_REQUIRE(std::ranges::all_of(convert(tensor, DType::kFloat32).values<float>(), is_usable), kInvalidArgument,
                 "input '{}' holds NaN or infinity", printable(name));
}

}  // namespace

Samples::Samples(const Model& model, const std::vector<InputOptions>& data, InputOptions fitting)
    : model_(model), fitting_(std::move(fitting)), ports_(model.graph.inputs()) {
  fix_input_axes(ports_, fitting_.shapes);
  for (const InputOptions& each : data) add_sources(each);
  for (std::size_t i = 0; i < sources_.size(); ++i) {
    throw_if_stopped();
    load(i);
    const std::int64_t count =
        with_context([&] { return label_of_source(sources_[i]); }, [&] { return count_in_stack(); });
    ends_.push_back((i > 0 ? ends_.back() : 0) + count);
  }
  TINDRA_REQUIRE(count() >= 2, kInvalidArgument,
                 "the data has one sample, and at least two are needed: one to calibrate on, and one to check the "
                 "budget on. Stack {} or more along the first axis, or name a folder of them",
                 kFewSamples);
  describe_first();
}

void Samples::add_sources(const InputOptions& data) {
  std::optional<std::size_t> place;  // Of the folder among the files.
  std::string name;                  // "NAME=" if it has one.
  for (std::size_t i = 0; i < data.files.size(); ++i) {
    const std::string& text = data.files[i];
    const std::size_t start = is_folder(text) ? 0 : text.find('=') + 1;
    if (!is_folder(text.substr(start)) || is_data_set(text.substr(start))) continue;
    TINDRA_REQUIRE(!place, kInvalidArgument,
                   "the data names two folders. Put each sample's inputs together in an .npz file, in one folder");
    place = i;
    name = text.substr(0, start);
  }
  if (!place) return sources_.push_back(data);
  const FolderContent content = list_folder(data.files[*place].substr(name.size()));
  for (const fs::path& path : content.sources) sources_.emplace_back(data).files[*place] = name + path.string();
  if (!content.others.empty()) {
    notes_.push_back(fmt::format("passed over {} of the folder's files, such as '{}', which holds no sample",
                                 content.others.size(), content.others.front().string()));
  }
}

void Samples::load(std::size_t source) {
  if (loaded_ == source) return;
  loaded_ = SIZE_MAX;
  stack_ = {.tensors = sources_[source].tensors};
  load_input_files(sources_[source].files, ports_, model_, stack_, /*maps_files=*/true);
  loaded_ = source;
}

// A tensor that holds a single sample, as a sampling rate does, goes with each of the others' samples.
std::int64_t Samples::count_in_stack() const {
  TINDRA_REQUIRE(!stack_.tensors.empty(), kInvalidArgument, "it has no tensors");
  std::int64_t count = 1;
  std::string_view counted;
  for (const auto& [name, stack] : stack_.tensors) {
    TINDRA_REQUIRE(stack.rank() == 0 || stack.shape()[0] > 0, kInvalidArgument, "it has no samples for input '{}'",
                   printable(name));
    const std::int64_t own = samples_in(require_port(ports_, name), stack);
    if (own == 1) continue;
    TINDRA_REQUIRE(count == 1 || own == count, kInvalidArgument, "it has {} samples for input '{}', but {} for '{}'",
                   count, printable(counted), own, printable(name));
    count = own;
    counted = name;
  }
  return count;
}

NamedTensors Samples::cut_from_stack(std::int64_t index) const {
  NamedTensors sample;
  for (const auto& [name, stack] : stack_.tensors) {
    Tensor& part = sample[name] = stack;
    if (stack.size() == 0 || !is_plain(stack.type())) continue;
    const GraphPort& port = require_port(ports_, name);
    part = Tensor(stack.type(), sample_shape(port, stack));
    const std::size_t start = samples_in(port, stack) > 1 ? index * part.byte_size() : 0;
    std::memcpy(part.mutable_raw(), stack.bytes().data() + start, part.byte_size());
    release_mapped_pages(stack.bytes());
    require_finite(name, part);
  }
  return sample;
}

Inputs Samples::completed(NamedTensors given) {
  std::map<std::string, Shape> shapes;
  for (const auto& [name, tensor] : given) shapes[name] = tensor.shape();
  InputOptions options = fitting_;
  options.tensors = std::move(given);
  if (shapes == made_up_for_) options.tensors.insert(made_up_.begin(), made_up_.end());
  Inputs inputs = make_inputs(model_, options);
  made_up_ = inputs.tensors;
  std::erase_if(made_up_, [&](const auto& input) { return shapes.contains(input.first); });
  made_up_for_ = std::move(shapes);
  return inputs;
}

void Samples::describe_first() {
  if (are_made_up()) {
    notes_ = make_inputs(model_, fitting_).notes;
    warnings_.emplace_back(
        "there is no data, so the budget is checked on made-up inputs, and may not hold on real ones");
    return;
  }
  if (count() < kFewSamples) {
    warnings_.push_back(
        fmt::format("{} samples are too few to rely on the result: give {} or more", count(), kFewSamples));
  }
  load(0);
  const Inputs first =
      with_context([&] { return label_of_source(sources_[0]); }, [&] { return completed(cut_from_stack(0)); });
  notes_.insert(notes_.end(), stack_.notes.begin(), stack_.notes.end());
  notes_.insert(notes_.end(), first.notes.begin(), first.notes.end());
  // All of a decoder's other inputs follow from its ids.
  const std::optional<DecoderPorts> decoder = find_decoder(model_.graph);
  for (const auto& [name, tensor] : made_up_) {
    if (!decoder || name == decoder->ids.name || std::ranges::count(decoder->other_inputs, name, &Port::name) != 0)
      warnings_.push_back(fmt::format("the data has nothing for input '{}', which is made up", printable(name)));
  }
}

void Samples::with_sample(std::int64_t index, Use use) {
  throw_if_stopped();
  if (are_made_up()) {
    InputOptions options = fitting_;
    options.seed ^= index;
    return with_context([] { return std::string("on made-up inputs, for lack of data"); },
                        [&] { use(make_inputs(model_, options).tensors); });
  }
  const std::size_t source = std::ranges::upper_bound(ends_, index) - ends_.begin();
  const std::int64_t place = index - (source > 0 ? ends_[source - 1] : 0);
  load(source);
  with_context([&] { return fmt::format("sample {} of {}", place, label_of_source(sources_[source])); },
               [&] { use(completed(cut_from_stack(place)).tensors); });
}

}  // namespace tindra::quantizing
