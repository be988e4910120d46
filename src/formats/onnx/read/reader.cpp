#include "formats/onnx/read/reader.hpp"

#include <optional>
#include <set>

#include "base/files.hpp"
#include "base/text.hpp"
#include "formats/onnx/read/foreign_file.hpp"
#include "formats/onnx/read/graph_reader.hpp"
#include "formats/onnx/read/model_bytes.hpp"
#include "formats/onnx/schema.hpp"

namespace tindra {
namespace {

[[noreturn]] void refuse_broken_model(Message content, bool ends_early) {
  refuse_foreign_file(content, "an ONNX model");
  // Every writer puts the IR version first.
  if (!content.starts_with('\x08')) {
    throw Error(ErrorCode::kInvalidFile, "the file is not an ONNX model",
                "Check the path, or download it again. Some applications encrypt their models");
  }
  throw Error(ErrorCode::kInvalidFile,
              ends_early ? fmt::format("the file is truncated: it ends after {} bytes", content.size())
                         : "the file is damaged, or is not an ONNX model: it is not valid protobuf",
              "Download or export it again");
}

struct ModelFields {
  std::optional<Message> graph;
  std::vector<Message> opsets;
  std::vector<Message> functions;
};

ModelFields read_model_fields(Message content, ModelMetadata& metadata) {
  ModelFields model;
  for (Fields fields(content); fields.next();) {
    switch (fields.number()) {
      case proto::model::kIrVersion: metadata.ir_version = fields.integer(); break;
      case proto::model::kProducerName: metadata.producer_name = fields.text(); break;
      case proto::model::kProducerVersion: metadata.producer_version = fields.text(); break;
      case proto::model::kDomain: metadata.domain = fields.text(); break;
      case proto::model::kModelVersion: metadata.model_version = fields.integer(); break;
      case proto::model::kDoc: metadata.description = fields.text(); break;
      case proto::model::kGraph: model.graph = fields.text(); break;
      case proto::model::kOpset: model.opsets.push_back(fields.text()); break;
      case proto::model::kFunction: model.functions.push_back(fields.text()); break;
      case proto::model::kProperty: {
        const Message entry = fields.text();
        metadata.properties.emplace_back(text_field(entry, proto::entry::kKey),
                                         text_field(entry, proto::entry::kValue));
        break;
      }
      default: fields.skip();
    }
  }
  return model;
}

void read_versions(const ModelFields& fields, Model& model, Findings& findings) {
  ModelMetadata& metadata = model.metadata;
  if (metadata.ir_version <= 0) {
    findings.reject("the model declares no IR version");
    metadata.ir_version = proto::kNewestIrVersion;
  } else if (metadata.ir_version < proto::kOldestIrVersion) {
    findings.reject(
        "the model has IR version {}, and the oldest supported is {}. Download or export a newer version of it",
        metadata.ir_version, proto::kOldestIrVersion);
  } else if (metadata.ir_version > proto::kNewestIrVersion) {
    model.warnings.push_back(fmt::format("the model has IR version {}, and the newest that Tindra knows is {}",
                                         metadata.ir_version, proto::kNewestIrVersion));
  }

  // The opsets follow the graph in the file.
  if (fields.opsets.empty())
    findings.reject("the model imports no opset, so the file may be truncated. Download or export it again");
  for (const Message opset : fields.opsets) findings.attempt({}, [&] { read_opset(opset, metadata.opsets); });
  if (const auto onnx = metadata.opsets.find(""); onnx != metadata.opsets.end() && onnx->second > kNewestOpset) {
    model.warnings.push_back(fmt::format("the model has opset {}; its operators run as defined in {}, the newest known",
                                         onnx->second, kNewestOpset));
  }
}

void read_model_content(const ModelFields& fields, Message graph, TensorSource source, const ReadOptions& options,
                        Model& model) {
  Findings findings(options.problems);
  read_versions(fields, model, findings);
  std::set<std::string_view> keys;
  for (const auto& [key, value] : model.metadata.properties) {
    if (!keys.insert(key).second) findings.tolerate("the metadata key '{}' is given twice", printable(key));
  }
  OperatorTable operators(model, options);
  for (const Message function : fields.functions) {
    findings.attempt({}, [&] { operators.add_function(function, findings); });
  }
  TensorReader tensors(std::move(source), findings);
  GraphReader(model.metadata.ir_version, operators, tensors, findings, options).read_main_graph(graph, model.graph);
  model.metadata.graph_name = model.graph.name;
  model.metadata.graph_description = model.graph.description;
}

Model read_model_proto(Message content, TensorSource source, const ReadOptions& options) {
  Model model;
  ModelFields fields;
  try {
    fields = read_model_fields(content, model.metadata);
    if (!fields.graph) refuse_broken_model(content, true);
    read_model_content(fields, *fields.graph, std::move(source), options, model);
  } catch (const protozero::end_of_buffer_exception&) {
    // Once the outermost fields are whole, a length that overruns is damage and not a lost end.
    refuse_broken_model(content, !fields.graph);
  } catch (const protozero::exception&) {
    refuse_broken_model(content, false);
  }
  return model;
}

}  // namespace

Model read_onnx(const ModelBytes& source, const ReadOptions& options) {
  return read_model_proto(as_message(source.bytes),
                          {source.file, source.owner, source.path, source.external_data, source.find_external},
                          options);
}

Model read_onnx(const std::filesystem::path& path, const ReadOptions& options) {
  const std::shared_ptr<const MappedFile> file = MappedFile::open(path);
  return with_context([&] { return fmt::format("'{}'", path.string()); },
                      [&] { return read_model_proto(as_message(file->bytes()), {file, nullptr, path}, options); });
}

Model read_onnx(std::span<const std::byte> bytes, std::shared_ptr<const void> owner, const ReadOptions& options) {
  return read_model_proto(as_message(bytes), {nullptr, std::move(owner), {}}, options);
}

}  // namespace tindra
