#include "tools/inputs/input_files.hpp"

#include <algorithm>
#include <filesystem>

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/function_ref.hpp"
#include "base/text.hpp"
#include "formats/image/image.hpp"
#include "formats/onnx/read/foreign_file.hpp"
#include "formats/onnx/wire.hpp"
#include "formats/tensor_files/tensor_files.hpp"
#include "graph/model.hpp"
#include "runtime/run/inputs.hpp"
#include "tensor/shape.hpp"
#include "tools/inputs/ports.hpp"
#include "tools/inputs/sound_inputs.hpp"

namespace tindra {
namespace {

struct InputFile {
  const GraphPort* port = nullptr;  // Null if none is named.
  std::filesystem::path path;
};

// Both names and paths may contain '=', so the model and the disk decide.
InputFile parse_input_file(const std::string& text, std::span<const GraphPort> ports) {
  for (std::size_t at = text.find('='); at != std::string::npos; at = text.find('=', at + 1)) {
    if (const GraphPort* port = find_port(ports, text.substr(0, at))) return {port, text.substr(at + 1)};
  }
  std::error_code ignored;
  const std::size_t equals = text.find('=');
  if (equals != std::string::npos && !std::filesystem::exists(text, ignored) &&
      std::filesystem::exists(text.substr(equals + 1), ignored)) {
    require_port(ports, text.substr(0, equals));
  }
  return {nullptr, text};
}

class InputLoader {
 public:
  InputLoader(std::span<const GraphPort> ports, Inputs& inputs, bool maps_files)
      : ports_(ports), inputs_(inputs), maps_files_(maps_files) {}

  void load(const InputFile& file) {
    std::error_code ignored;
    if (std::filesystem::is_directory(file.path, ignored)) return load_tensors(file, FileFormat::kOther);
    const std::shared_ptr<const MappedFile> content = MappedFile::open(file.path);
    const FileFormat format = format_of(as_message(content->bytes()));
    if (is_image(content->bytes())) return in_file(file, [&] { load_picture(content->bytes(), port_for(file)); });
    if (format == FileFormat::kWav) return in_file(file, [&] { load_sound(content->bytes(), port_for(file)); });
    load_tensors(file, format);
  }

  // Sounds come last, since any file may give their rate.
  void finish(const ModelMetadata& metadata) {
    for (const auto& [port, sound] : sounds_) give_sound(sound, *port, ports_, metadata, inputs_);
  }

 private:
  static void in_file(const InputFile& file, FunctionRef<void()> work) {
    with_context([&] { return fmt::format("'{}'", file.path.string()); }, work);
  }

  void load_tensors(const InputFile& file, FileFormat format) {
    std::vector<DType> expected;
    for (const GraphPort& port : ports_) {
      if (file.port != nullptr ? &port == file.port : is_open(port)) expected.push_back(port.type.outermost());
    }
    const std::vector<NamedTensor> tensors =
        maps_files_ ? map_tensors(file.path, expected) : read_tensors(file.path, TensorRole::kInput, expected);
    // Someone chose the names in an archive, unless numpy did. Those in .pb files are often an older model's, and
    // safetensors demands one even for a lone tensor.
    const bool names_bind = tensor_format_by_name(file.path) == TensorFormat::kNpz ||
                            (format == FileFormat::kSafetensors && tensors.size() > 1);
    in_file(file, [&] { file.port != nullptr ? pick(tensors, *file.port) : distribute(tensors, names_bind); });
  }

  bool is_open(const GraphPort& port) const { return !port.fallback && !inputs_.tensors.contains(port.name); }

  const GraphPort& next_open_port() const {
    const auto port = std::ranges::find_if(ports_, [&](const GraphPort& candidate) { return is_open(candidate); });
    TINDRA_REQUIRE(port != ports_.end(), kInvalidArgument,
                   "more tensors are given than the model has inputs. It takes {}", list_ports(ports_));
    return *port;
  }

  void assign(const GraphPort& port, const Tensor& tensor) {
    const bool is_new = inputs_.tensors.emplace(port.name, tensor).second;
    TINDRA_REQUIRE(is_new, kInvalidArgument, "input '{}' is given twice", printable(port.name));
  }

  const GraphPort& port_for(const InputFile& file) const {
    return file.port != nullptr ? *file.port : next_open_port();
  }

  void load_sound(std::span<const std::byte> content, const GraphPort& port) {
    sounds_.emplace_back(&port, decode_wav(content));
    assign(port, sounds_.back().second.samples);  // It holds the place until finish().
  }

  void load_picture(std::span<const std::byte> content, const GraphPort& port) {
    const Image image = decode_image(content);
    const Tensor tensor = image_to_tensor(image, to_public(port));
    assign(port, tensor);
    inputs_.notes.push_back(fmt::format("input '{}': a picture of {} x {} as {} {}", printable(port.name),
                                        image.width(), image.height(), name_of(tensor.type()),
                                        to_string(tensor.shape())));
  }

  void pick(const std::vector<NamedTensor>& tensors, const GraphPort& port) {
    const auto chosen =
        tensors.size() == 1 ? tensors.begin() : std::ranges::find(tensors, port.name, &NamedTensor::name);
    TINDRA_REQUIRE(chosen != tensors.end(), kInvalidArgument, "none of its {} tensors is named '{}'", tensors.size(),
                   printable(port.name));
    assign(port, chosen->tensor);
  }

  void distribute(const std::vector<NamedTensor>& tensors, bool names_bind) {
    TINDRA_REQUIRE(!tensors.empty() || std::ranges::none_of(ports_, is_required), kInvalidArgument,
                   "it holds no inputs");
    std::vector<const Tensor*> unnamed;
    for (const NamedTensor& item : tensors) {
      if (find_port(ports_, item.name) != nullptr || (names_bind && !item.name.empty())) {
        assign(require_port(ports_, item.name), item.tensor);
      } else {
        unnamed.push_back(&item.tensor);
      }
    }
    for (const Tensor* tensor : unnamed) assign(next_open_port(), *tensor);
  }

  std::span<const GraphPort> ports_;
  Inputs& inputs_;
  bool maps_files_;
  std::vector<std::pair<const GraphPort*, Sound>> sounds_;
};

}  // namespace

void load_input_files(std::span<const std::string> files, std::span<const GraphPort> ports,
                      const ModelMetadata& metadata, Inputs& inputs, bool maps_files) {
  std::vector<InputFile> parsed;
  for (const std::string& text : files) parsed.push_back(parse_input_file(text, ports));
  std::ranges::stable_partition(parsed, [](const InputFile& file) { return file.port != nullptr; });
  InputLoader loader(ports, inputs, maps_files);
  for (const InputFile& file : parsed) loader.load(file);
  loader.finish(metadata);
}

}  // namespace tindra
