#include "ops/remedies.hpp"

#include <algorithm>
#include <array>

#include "ops/registry.hpp"

namespace tindra {
namespace {

bool is_among(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::count(names, name) != 0;
}

bool is_onnxruntimes(const UnsupportedOperator& op) { return op.domain == "com.microsoft"; }

struct RemedyCase {
  bool (*applies)(const UnsupportedOperator&);
  Remedy remedy;
};

// The gravest first: mending a later one would not help a file that has an earlier one too.
constexpr auto kRemedyCases = std::to_array<RemedyCase>({
    {[](const UnsupportedOperator& op) { return op.name == "EPContext"; },
     {"The file holds code compiled for one accelerator in place of the network. Download the model's plain or CPU "
      "variant"}},
    {[](const UnsupportedOperator& op) {
       return is_among(op.domain, {"com.microsoft.nchwc", "com.microsoft.dml", "com.ms.internal.nhwc"}) ||
              (is_onnxruntimes(op) && op.name.starts_with("Nhwc")) || op.name.starts_with("Memcpy");
     },
     {"onnxruntime optimised this file for one kind of hardware. Use the file that it was made from, which is usually "
      "published beside it"}},
    {[](const UnsupportedOperator& op) {
       return is_onnxruntimes(op) && (op.name.ends_with("Search") || op.name == "Sampling");
     },
     {"The file wraps a whole loop of generation. Download the variant with a separate decoder, such as "
      "decoder_model_merged.onnx, and generate with tindra.Decoder"}},
    {[](const UnsupportedOperator& op) { return op.domain.ends_with(".training") || op.name.ends_with("Grad"); },
     {"The file is for training. Download the model's file for inference"}},
    {[](const UnsupportedOperator& op) { return op.domain.empty() && op.opset > kNewestOpset; },
     {"Its opset is newer than this release knows. Upgrade Tindra, or download a variant with an older opset"}},
    {[](const UnsupportedOperator& op) { return op.domain.empty() && is_standard_operator(op.name, kNewestOpset); },
     {"The file names an opset that is too old for its operators, which breaks ONNX's rules. Tell its publisher, or "
      "download or export a variant with a newer opset"}},
    {[](const UnsupportedOperator& op) { return is_among(op.domain, {"ai.onnx.contrib", "com.microsoft.extensions"}); },
     {"Operators of onnxruntime-extensions decode and encode text, pictures or sound. Download the model without "
      "them, and do that in your own code",
      true}},
    {is_onnxruntimes,
     {"Only onnxruntime defines com.microsoft's operators. Download a variant that is not optimised for it, often "
      "named model.onnx, or run this one in onnxruntime",
      true}},
});

}  // namespace

Remedy remedy_for(std::span<const UnsupportedOperator> operators) {
  for (const RemedyCase& known : kRemedyCases) {
    if (std::ranges::any_of(operators, known.applies)) return known.remedy;
  }
  return {"Download or export a variant of the model without such operators, or use the runtime that it was made for",
          true};
}

}  // namespace tindra
