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
#include "tools/inputs/batch_axes.hpp"
#include "tools/inputs/ports.hpp"
#include "tools/inputs/sound_inputs.hpp"
#include "tools/inputs/typed_values.hpp"

namespace tindra {
namespace {

struct InputFile {
  const GraphPort* port = nullptr;  // Null if none is named.
  std::filesystem::path path;
  bool is_typed = false;  // Then the path is the values' text.
};

// A link counts even if it leads nowhere.
bool is_on_disk(const std::string& name) {
  std::error_code ignored;
  return std::filesystem::exists(std::filesystem::symlink_status(name, ignored));
}

bool takes_text(const GraphPort& port) { return port.type.element == DType::kString; }

// Both names and paths may contain '=', so the model and the disk decide.
InputFile parse_input_file(const std::string& text, std::span<const GraphPort> ports) {
  for (std::size_t at = text.find('='); at != std::string::npos; at = text.find('=', at + 1)) {
    const GraphPort* port = find_port(ports, text.substr(0, at));
    if (port == nullptr) continue;
    const std::string rest = text.substr(at + 1);
    if (is_on_disk(rest)) return {port, rest};
    if (!is_on_disk(text)) return {port, rest, reads_as_values(rest, takes_text(*port))};
  }
  if (is_on_disk(text)) return {nullptr, text};
  if (reads_as_values(text, false)) return {nullptr, text, true};
  if (const std::size_t equals = text.find('='); equals != std::string::npos) {
    const std::string rest = text.substr(equals + 1);
    if (is_on_disk(rest) || reads_as_values(rest, std::ranges::any_of(ports, takes_text)))
      require_port(ports, text.substr(0, equals));
  }
  return {nullptr, text};
}

class InputLoader {
 public:
  InputLoader(std::span<const GraphPort> ports, Inputs& inputs, bool maps_files)
      : ports_(ports), inputs_(inputs), maps_files_(maps_files) {}

  void load(const InputFile& file) {
    if (file.is_typed) return load_typed(file.path.string(), port_for(file));
    std::error_code ignored;
    if (std::filesystem::is_directory(file.path, ignored)) return load_tensors(file, FileFormat::kOther);
    const std::shared_ptr<const MappedFile> content = MappedFile::open(file.path);
    const FileFormat format = format_of(as_message(content->bytes()));
    if (is_image(content->bytes())) return in_file(file, [&] { load_picture(content->bytes(), port_for(file)); });
    if (format == FileFormat::kWav) return in_file(file, [&] { load_sound(content->bytes(), port_for(file)); });
    load_tensors(file, format);
  }

  // Sounds wait since any input may give their rate, and lone values since any may give their sizes.
  void finish(const Model& model) {
    for (const auto& [port, sound] : sounds_) give_sound(sound, *port, ports_, model.metadata, inputs_);
    if (lone_values_.empty()) return;
    for (const auto& [port, text] : lone_values_) inputs_.tensors.erase(port->name);
    const std::vector<GraphPort> sized = ports_sized_by_tensors(model.graph);
    for (const auto& [port, text] : lone_values_) {
      const Tensor tensor = parse_values(text, require_port(sized, port->name));
      assign(*port, tensor);
      if (tensor.size() > 1) note_typed(*port, tensor, "all " + printable(text));
    }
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

  void load_typed(const std::string& text, const GraphPort& port) {
    const Tensor tensor = with_context([&] { return fmt::format("input '{}'", printable(port.name)); },
                                       [&] { return parse_values(text, port); });
    assign(port, tensor);
    if (is_lone_value(text, port)) {
      lone_values_.emplace_back(&port, text);
    } else {
      note_typed(port, tensor, "as typed");
    }
  }

  void note_typed(const GraphPort& port, const Tensor& tensor, std::string_view values) {
    inputs_.notes.push_back(fmt::format("input '{}': {} {}, {}", printable(port.name), name_of(tensor.type()),
                                        to_string(tensor.shape()), values));
  }

  std::vector<GraphPort> ports_sized_by_tensors(const Graph& graph) const {
    NamedTensors fitting = inputs_.tensors;
    std::erase_if(fitting, [&](const auto& given) {
      return !fits(require_port(ports_, given.first).type, given.second.shape());
    });
    std::vector<GraphPort> sized(ports_.begin(), ports_.end());
    fix_input_axes(sized, {}, fitting);
    share_unnamed_sizes(graph, sized);
    return sized;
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
  std::vector<std::pair<const GraphPort*, std::string>> lone_values_;
};

}  // namespace

void load_input_files(std::span<const std::string> files, std::span<const GraphPort> ports, const Model& model,
                      Inputs& inputs, bool maps_files) {
  std::vector<InputFile> parsed;
  for (const std::string& text : files) parsed.push_back(parse_input_file(text, ports));
  std::ranges::stable_partition(parsed, [](const InputFile& file) { return file.port != nullptr; });
  InputLoader loader(ports, inputs, maps_files);
  for (const InputFile& file : parsed) loader.load(file);
  loader.finish(model);
}

}  // namespace tindra
