#include "ops/nn/normalization.hpp"

#include <algorithm>
#include <functional>
#include <numeric>

#include "base/cancellation.hpp"
#include "ops/batch.hpp"
#include "ops/families.hpp"
#include "ops/nn/arrays.hpp"
#include "ops/nn/expect.hpp"
#include "ops/registry.hpp"
#include "tensor/convert.hpp"
#include "tensor/dtype.hpp"
#include "tensor/shape.hpp"

namespace tindra {
namespace {

// Statistics over the axes along which `shape` broadcasts to the data.
struct Moments {
  Doubles mean;
  Doubles variance;
  Ints owners;  // For each element of the data, which of the statistics it belongs to.
};

Moments moments_of(const Doubles& x, const Shape& data, const Shape& shape) {
  Moments moments{scratch_doubles(shape), scratch_doubles(shape), broadcast_sources(shape, data)};
  const double count = static_cast<double>(x.size()) / static_cast<double>(moments.mean.size());
  for (std::size_t i = 0; i < x.size(); ++i) moments.mean[moments.owners[i]] += x[i];
  for (double& sum : moments.mean) sum /= count;
  for (std::size_t i = 0; i < x.size(); ++i) {
    const double deviation = x[i] - moments.mean[moments.owners[i]];
    moments.variance[moments.owners[i]] += deviation * deviation;
  }
  for (double& sum : moments.variance) sum /= count;
  return moments;
}

double epsilon_of(const ComputeContext& context) { return context.attributes().get_float("epsilon"); }

// Writes (x - mean) / sqrt(variance + epsilon) * scale + bias, for the inputs of a batch norm.
void normalize_and_scale(ComputeContext& context, Doubles x, const Moments& moments) {
  const double epsilon = epsilon_of(context);
  const Doubles scale = to_doubles(context.input(1));
  const Doubles bias = to_doubles(context.input(2));
  for (std::size_t i = 0; i < x.size(); ++i) {
    const std::int64_t owner = moments.owners[i];
    x[i] = (x[i] - moments.mean[owner]) / std::sqrt(moments.variance[owner] + epsilon) * scale[owner] + bias[owner];
  }
  assign(context.output(), x);
}

// Turns the row into (x - mean) / sqrt(variance + epsilon), and returns the mean and that root. Without `centred` the
// mean is taken to be 0.
std::pair<double, double> standardize_row(std::span<double> row, double epsilon, bool centred) {
  const auto count = static_cast<double>(row.size());
  const double mean = centred ? std::accumulate(row.begin(), row.end(), 0.0) / count : 0;
  double squares = 0;
  for (double& value : row) {
    value -= mean;
    squares += value * value;
  }
  const double deviation = std::sqrt(squares / count + epsilon);
  for (double& value : row) value /= deviation;
  return {mean, deviation};
}

bool batch_norm_trains(const Node& node) {
  if (node.op->opset >= 14) return node.attributes.get_flag("training_mode");
  return node.output(1) != ValueId::kNone || node.output(2) != ValueId::kNone;
}

void infer_batch_norm(InferContext& context) {
  expect_rank_at_least(context, 0, 1);
  expect_float(context, {0, 1, 2, 3, 4});
  expect_same_type(context, {context.opset() < 15 ? 0 : 1, 1, 2});
  expect_same_type(context, {context.opset() < 14 ? 0 : 3, 3, 4});
  const SymShape& shape = context.shape(0);
  SymShape parameters{shape.size() > 1 ? shape[1] : 1};
  if (!context.attributes().get_flag("spatial", true)) parameters.assign(shape.begin() + 1, shape.end());
  for (int input = 1; input <= 4; ++input) expect_shape(context, input, parameters);
  TINDRA_REQUIRE(!context.has_output(3) && !context.has_output(4), kUnsupported,
                 "the outputs saved_mean and saved_var, which ONNX never defined, are not supported");
  TINDRA_REQUIRE(batch_norm_trains(context.node()) || (!context.has_output(1) && !context.has_output(2)), kInvalidModel,
                 "the running statistics are outputs only with training_mode=1");
  context.set_output(0, context.type(0), shape);
  context.set_output(1, context.type(3), parameters);
  context.set_output(2, context.type(4), parameters);
}

void compute_batch_norm(ComputeContext& context) {
  const Tensor& input = context.input(0);
  const std::int64_t channels = context.input(1).size();
  const bool per_channel = context.attributes().get_flag("spatial", true) && input.rank() > 1;
  const Shape data{input.shape()[0], channels, per_channel ? size_from_axis(input.shape(), 2) : 1};
  const Shape parameters{channels, 1};
  Doubles x = to_doubles(input);
  if (!batch_norm_trains(context.node())) {
    const Moments given{to_doubles(context.input(3)), to_doubles(context.input(4)),
                        broadcast_sources(parameters, data)};
    normalize_and_scale(context, std::move(x), given);
    return;
  }
  const Moments moments = moments_of(x, data, parameters);
  normalize_and_scale(context, std::move(x), moments);
  const double momentum = context.attributes().get_float("momentum");
  for (const int output : {1, 2}) {
    if (!context.has_output(output)) continue;
    const Doubles& current = output == 1 ? moments.mean : moments.variance;
    Doubles running = to_doubles(context.input(output + 2));
    for (std::int64_t c = 0; c < channels; ++c) running[c] = running[c] * momentum + current[c] * (1 - momentum);
    assign(context.output(output), running);
  }
}

// InstanceNormalization is GroupNormalization with a group for each channel.
void infer_group_norm(InferContext& context) {
  expect_rank_at_least(context, 0, 2);
  Sym parameters = context.shape(0)[1];
  if (context.node().is("GroupNormalization")) {
    const std::int64_t groups = positive_int(context.attributes(), "num_groups");
    expect_divisible(parameters, groups, "channels");
    if (context.opset() < 21) parameters = groups;
  }
  for (const int input : {1, 2}) expect_shape(context, input, {parameters});
  context.set_output(0, expect_same_float(context, {0, 1, 2}), context.shape(0));
}

void compute_group_norm(ComputeContext& context) {
  const Shape& shape = context.input(0).shape();
  const std::int64_t groups = context.attributes().get_int("num_groups", shape[1]);
  const Doubles scale = to_doubles(context.input(1));
  const Doubles bias = to_doubles(context.input(2));
  const std::int64_t parts = std::ssize(scale) / groups;  // Of a group, each with a scale and a bias of its own.
  const double epsilon = epsilon_of(context);
  map_rows(context, shape[0] * groups, [&](std::span<double> row, std::int64_t index) {
    standardize_row(row, epsilon, true);
    const std::int64_t size = std::ssize(row) / parts;
    for (std::int64_t part = 0, own = index % groups * parts; part < parts; ++part, ++own) {
      for (double& value : row.subspan(part * size, size)) value = value * scale[own] + bias[own];
    }
  });
}

SymShape layer_statistics_shape(const Attributes& attributes, SymShape shape) {
  const int axis = normalize_axis(attributes.get_int("axis"), static_cast<int>(shape.size()));
  std::fill(shape.begin() + axis, shape.end(), 1);
  return shape;
}

// SimplifiedLayerNormalization is onnxruntime's name for RMSNormalization.
bool subtracts_mean(const Node& node) { return node.is("LayerNormalization"); }

void infer_layer_norm(InferContext& context) {
  expect_float(context, {0, 1});
  for (const int input : {1, 2}) expect_broadcasts_to(context, input, context.shape(0));
  const SymShape statistics = layer_statistics_shape(context.attributes(), context.shape(0));
  const DType stash = dtype_from_onnx(context.attributes().get_int("stash_type"));
  TINDRA_REQUIRE(is_float(stash), kInvalidModel, "'stash_type' must be a float type, not {}", name_of(stash));
  const DType type = subtracts_mean(context.node()) ? expect_same_type(context, {0, 1, 2}) : context.type(1);
  context.set_output(0, type, context.shape(0));
  context.set_output(1, stash, statistics);
  context.set_output(2, stash, statistics);
}

void compute_layer_norm(ComputeContext& context) {
  const Shape& shape = context.input(0).shape();
  const bool centred = subtracts_mean(context.node());
  const double epsilon = epsilon_of(context);
  const int axis = normalize_axis(context.attributes().get_int("axis"), context.input(0).rank());
  const std::int64_t length = size_from_axis(shape, axis);
  // For one row, unless it differs between them.
  const auto parameter = [&](int input) {
    if (!context.has_input(input)) return Doubles();
    const bool is_shared = context.input(input).rank() <= std::ssize(shape) - axis;
    return broadcast_doubles(context.input(input), {shape.begin() + (is_shared ? axis : 0), shape.end()});
  };
  const Doubles scale = parameter(1);
  const Doubles bias = parameter(2);
  Doubles means = scratch_doubles({size_of_axes(shape, 0, axis)});
  Doubles inverse_deviations = means;
  map_rows(context, std::ssize(means), [&](std::span<double> row, std::int64_t index) {
    const auto [mean, deviation] = standardize_row(row, epsilon, centred);
    means[index] = mean;
    inverse_deviations[index] = 1 / deviation;
    const auto own = [&](const Doubles& values) {
      return values.data() + (std::ssize(values) > length ? index * length : 0);
    };
    std::transform(row.begin(), row.end(), own(scale), row.begin(), std::multiplies());
    if (!bias.empty()) std::transform(row.begin(), row.end(), own(bias), row.begin(), std::plus());
  });
  if (centred && context.has_output(1)) assign(context.output(1), means);
  if (const int last = centred ? 2 : 1; context.has_output(last)) assign(context.output(last), inverse_deviations);
}

void infer_mean_variance_norm(InferContext& context) {
  mean_variance_axes(context.node(), context.rank(0));
  infer_like_float_input(context);
}

void compute_mean_variance_norm(ComputeContext& context) {
  const Tensor& input = context.input(0);
  const Ints axes = mean_variance_axes(context.node(), input.rank());
  Shape statistics = axes.empty() ? Shape() : input.shape();
  for (const std::int64_t axis : axes) statistics[axis] = 1;
  Doubles x = to_doubles(input);
  const Moments moments = moments_of(x, input.shape(), statistics);
  const bool divides = context.attributes().get_flag("normalize_variance", true);
  for (std::size_t i = 0; i < x.size(); ++i) {
    x[i] -= moments.mean[moments.owners[i]];
    if (divides) x[i] /= std::sqrt(moments.variance[moments.owners[i]]) + kMeanVarianceEpsilon;
  }
  assign(context.output(), x);
}

void infer_lp_norm(InferContext& context) {
  const std::int64_t p = context.attributes().get_int("p");
  TINDRA_REQUIRE(p == 1 || p == 2, kInvalidModel, "'p' must be 1 or 2, not {}", p);
  normalize_axis(context.attributes().get_int("axis"), context.rank(0));
  infer_like_float_input(context);
}

void compute_lp_norm(ComputeContext& context) {
  const Tensor& input = context.input(0);
  const int axis = normalize_axis(context.attributes().get_int("axis"), input.rank());
  const bool euclidean = context.attributes().get_int("p") == 2;
  map_lines(context, axis, axis + 1, [&](std::span<double> line) {
    double sum = 0;
    for (const double value : line) sum += euclidean ? value * value : std::abs(value);
    const double norm = euclidean ? std::sqrt(sum) : sum;
    for (double& value : line) value = norm == 0 ? 0 : value / norm;
  });
}

void infer_lrn(InferContext& context) {
  positive_int(context.attributes(), "size");
  expect_rank_at_least(context, 0, 2);
  infer_like_float_input(context);
}

void compute_lrn(ComputeContext& context) {
  const Attributes& attributes = context.attributes();
  const std::int64_t size = attributes.get_int("size");
  const double alpha = attributes.get_float("alpha") / static_cast<double>(size);
  const double beta = attributes.get_float("beta");
  const double bias = attributes.get_float("bias");
  map_lines(context, 1, 2, [&](std::span<double> line) {
    const Doubles original(line.begin(), line.end());
    for (std::int64_t c = 0; c < std::ssize(line); ++c) {
      const std::int64_t last = std::min<std::int64_t>(c + size / 2, std::ssize(line) - 1);
      double sum = 0;
      for (std::int64_t i = std::max<std::int64_t>(c - (size - 1) / 2, 0); i <= last; ++i) {
        sum += original[i] * original[i];
      }
      line[c] /= std::pow(bias + alpha * sum, beta);
      heed_stop(std::min(size, last));
    }
  });
}

template <int kPerElement>
Sym norm_flops(const Node&, std::span<const TensorInfo* const>, std::span<const TensorInfo> outputs) {
  return kPerElement * product(outputs[0].shape.value_or(SymShape()));
}

Sym lrn_flops(const Node& node, std::span<const TensorInfo* const> inputs, std::span<const TensorInfo> outputs) {
  return norm_flops<1>(node, inputs, outputs) * (Sym(node.attributes.get_int("size")) + 5);
}

bool batch_norm_in_batch(const BatchContext& context) {
  return batch_rule::per_image(context) && !context.attributes().get_flag("training_mode");
}

bool layer_norm_in_batch(const BatchContext& context) {
  const std::optional<int> axis = context.axis_of_data();
  return axis && context.is_shared(1) && context.is_shared(2) &&
         *axis < normalize_axis(context.attributes().get_int("axis"), context.rank(0));
}

}  // namespace

Ints mean_variance_axes(const Node& node, int rank) {
  Ints axes;
  if (node.op->opset >= 9) {
    axes = node.attributes.get_ints("axes");
    for (std::int64_t& axis : axes) axis = normalize_axis(axis, rank);
    return axes;
  }
  for (int axis = 0; axis < rank; ++axis) {
    if (axis != 1 || node.attributes.get_flag("across_channels")) axes.push_back(axis);
  }
  return axes;
}

void register_normalization(OpRegistry& registry) {
  registry.add({"BatchNormalization", 1,
                "X, scale, B, mean, var -> Y, mean?, var?, saved_mean?, saved_var? | consumed_inputs:ints!@-5, "
                "epsilon:float=1e-5, is_test:int=0@-6, momentum:float=0.9, spatial:int=1@-8",
                infer_batch_norm, compute_batch_norm, 0, norm_flops<2>},
               batch_norm_in_batch);
  registry.add({"BatchNormalization", 14,
                "X, scale, B, input_mean, input_var -> Y, running_mean?, running_var? | epsilon:float=1e-5, "
                "momentum:float=0.9, training_mode:int=0",
                infer_batch_norm, compute_batch_norm, 0, norm_flops<2>},
               batch_norm_in_batch);
  registry.add({"InstanceNormalization", 1, "input, scale, B -> output | consumed_inputs:ints@-5, epsilon:float=1e-5",
                infer_group_norm, compute_group_norm, 0, norm_flops<7>},
               batch_rule::per_image);
  registry.add(
      {"GroupNormalization", 18, "X, scale, bias -> Y | epsilon:float=1e-5, num_groups:int!, stash_type:int=1@21-",
       infer_group_norm, compute_group_norm, 0, norm_flops<7>},
      batch_rule::per_image);
  constexpr std::string_view kLayerNorm =
      "X, Scale, B? -> Y, Mean?, InvStdDev? | axis:int=-1, epsilon:float=1e-5, stash_type:int=1";
  registry.add({"LayerNormalization", 1, kLayerNorm, infer_layer_norm, compute_layer_norm, kNonStandard, norm_flops<7>},
               layer_norm_in_batch);
  registry.add({"LayerNormalization", 17, kLayerNorm, infer_layer_norm, compute_layer_norm, 0, norm_flops<7>},
               layer_norm_in_batch);
  registry.add({"SimplifiedLayerNormalization", 1,
                "X, scale -> Y, inv_std_var? | axis:int=-1, epsilon:float=1e-5, stash_type:int=1", infer_layer_norm,
                compute_layer_norm, kNonStandard, norm_flops<4>},
               layer_norm_in_batch);
  registry.add({"RMSNormalization", 23, "X, scale -> Y | axis:int=-1, epsilon:float=1e-5, stash_type:int=1",
                infer_layer_norm, compute_layer_norm, 0, norm_flops<4>},
               layer_norm_in_batch);
  registry.add({"MeanVarianceNormalization", 1, "input -> output | across_channels:int=0, normalize_variance:int=1",
                infer_mean_variance_norm, compute_mean_variance_norm, kNonStandard, norm_flops<5>});
  registry.add({"MeanVarianceNormalization", 9, "X -> Y | axes:ints=0 2 3", infer_mean_variance_norm,
                compute_mean_variance_norm, 0, norm_flops<5>});
  registry.add({"LpNormalization", 1, "input -> output | axis:int=-1, p:int=2", infer_lp_norm, compute_lp_norm, 0,
                norm_flops<3>});
  registry.add({"LRN", 1, "X -> Y | alpha:float=1e-4, beta:float=0.75, bias:float=1, size:int!", infer_lrn, compute_lrn,
                0, lrn_flops},
               batch_rule::per_image);
}

}  // namespace tindra
