#include "ops/families.hpp"
#include "ops/registry.hpp"

namespace tindra {
namespace {

Tensor constant_value(const Attributes& attributes) {
  const auto scalar = []<class T>(const T& value) { return Tensor::of<T>({}, {value}); };
  const auto list = []<class T>(const std::vector<T>& values) { return Tensor::of<T>({std::ssize(values)}, values); };
  if (attributes.has("value")) return attributes.get_tensor("value");
  if (attributes.has("sparse_value")) return attributes.get_tensor("sparse_value");  // The reader made it dense.
  if (attributes.has("value_int")) return scalar(attributes.get_int("value_int"));
  if (attributes.has("value_float")) return scalar(attributes.get_float("value_float"));
  if (attributes.has("value_string")) return scalar(std::string(attributes.get_string("value_string")));
  if (attributes.has("value_ints")) return list(attributes.get_ints("value_ints"));
  if (attributes.has("value_floats")) return list(attributes.get_floats("value_floats"));
  if (attributes.has("value_strings")) return list(attributes.get_strings("value_strings"));
  fail(ErrorCode::kInvalidModel, "no attribute gives the constant's value");
}

// The rule gives the whole value, so there is nothing to compute.
void infer_constant(InferContext& context) {
  context.set_output(0, TensorInfo::of(constant_value(context.attributes())));
}

}  // namespace

void register_constant(OpRegistry& registry) {
  registry.add({"Constant", 1,
                "-> output | value:tensor!@-10, value:tensor@11-, sparse_value:sparse@11-, value_int:int@12-, "
                "value_ints:ints@12-, value_float:float@12-, value_floats:floats@12-, value_string:string@12-, "
                "value_strings:strings@12-",
                infer_constant});
}

}  // namespace tindra
