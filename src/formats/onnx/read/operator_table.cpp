#include "formats/onnx/read/operator_table.hpp"

#include <algorithm>
#include <limits>

#include "base/hash.hpp"
#include "base/text.hpp"
#include "formats/onnx/read/limits.hpp"
#include "formats/onnx/schema.hpp"
#include "ops/ml/ml.hpp"

namespace tindra {

void read_opset(Message message, Opsets& opsets) {
  const std::string_view domain = canonical_domain(text_field(message, proto::opset::kDomain));
  std::int64_t version = 0;
  for (Fields fields(message); fields.next(proto::opset::kVersion);) version = fields.integer();
  TINDRA_REQUIRE(version >= (domain.empty() ? 1 : 0) && version <= std::numeric_limits<int>::max(), kInvalidModel,
                 "{} is not a valid opset of the domain '{}'", version, domain.empty() ? "ai.onnx" : printable(domain));
  opsets[std::string(domain)] = std::max(static_cast<int>(version), 1);
}

std::size_t OperatorTable::Hash::operator()(const OperatorKey& key) const {
  const std::uint64_t hash = hash_text(key.name);
  if (key.domain.empty() && key.overload.empty()) return hash;
  return hash_combine(hash_combine(hash, hash_text(key.domain)), hash_text(key.overload));
}

void OperatorTable::add_function(Message function_proto, Findings& findings) {
  OperatorKey key;
  LocalFunction function;
  Opsets opsets;
  for (Fields fields(function_proto); fields.next();) {
    switch (fields.number()) {
      case proto::function::kName: function.name = key.name = fields.text(); break;
      case proto::function::kDomain: key.domain = canonical_domain(fields.text()); break;
      case proto::function::kOverload: key.overload = fields.text(); break;
      case proto::function::kInput: function.inputs.push_back(fields.text()); break;
      case proto::function::kOutput: function.outputs.push_back(fields.text()); break;
      case proto::function::kDefault: function.defaults.push_back(fields.text()); break;
      case proto::function::kNode: function.nodes.push_back(fields.text()); break;
      case proto::function::kOpset: read_opset(fields.text(), opsets); break;
      default: fields.skip();
    }
  }
  function.encoded_size = function_proto.size();
  TINDRA_REQUIRE(function.defaults.size() <= kMaxAttributes, kLimitExceeded,
                 "the function '{}' has more attributes than the limit of {}", printable(key.name), kMaxAttributes);
  if (key.name.empty()) findings.tolerate("a function has no name");
  for (const auto& [domain, version] : opsets) {
    // ONNX lets the two versions differ only where the body's operators mean the same in both.
    const int used = model_.metadata.opsets.emplace(domain, version).first->second;
    if (used == version || !domain.empty()) continue;
    model_.warnings.push_back(fmt::format("the function '{}' is written for opset {}, and runs in the model's opset {}",
                                          printable(key.name), version, used));
  }
  if (!functions_.emplace(key, std::move(function)).second) {
    findings.reject("the function '{}' is defined twice", printable(key.name));
  }
}

const OperatorTable::Entry& OperatorTable::find(const OperatorKey& key) {
  Entry& entry = entries_[key];
  if (entry.type) return entry;
  // Converters of classical models may add a Cast or an Identity and forget its opset, which onnxruntime forgives.
  if (key.domain.empty() && model_.metadata.opsets.contains(kMlDomain) &&
      model_.metadata.opsets.emplace("", kNewestOpset).second) {
    model_.warnings.push_back(
        fmt::format("the model imports no opset for ONNX's own operators, which run as defined in {}", kNewestOpset));
  }
  const auto imported = model_.metadata.opsets.find(key.domain);
  const int opset = imported == model_.metadata.opsets.end() ? 0 : imported->second;
  const auto has_it = [&](const OpRegistry* registry) {
    return registry->find(key.domain, key.name, opset) != nullptr;
  };
  const auto extra = std::ranges::find_if(options_.extra_operators, has_it);
  entry.type = (extra != options_.extra_operators.end() ? **extra : onnx_operators()).type(key.domain, key.name, opset);

  // A model's own definition wins, except that it cannot replace an operator of ONNX's.
  const auto function = functions_.find(key);
  if (function != functions_.end() && (!key.domain.empty() || !is_standard_operator(key.name, opset))) {
    entry.function = &function->second;
  }
  return entry;
}

}  // namespace tindra
