#include "backends/cuda/bind/kernel_writer.hpp"

#include <bit>
#include <cmath>

#include "base/text.hpp"

namespace tindra::cuda {
namespace {

constexpr Index kBlockThreads = 256;
constexpr Index kSmallBlockThreads = 64;
constexpr Index kWarpThreads = 32;

std::string_view element_type_name(DType type) {
  switch (type) {
    case DType::kFloat32: return "float";
    case DType::kFloat16: return "Half";
    case DType::kBool: return "Flag";
    case DType::kInt8: return "signed char";
    case DType::kInt32: return "int";
    default: break;
  }
  // The others are only ever moved, or are what these are.
  switch (size_of(type)) {
    case 1: return "unsigned char";
    case 2: return "unsigned short";
    case 4: return "unsigned";
    case 8: return "long long";
    default: fail(ErrorCode::kInternal, "internal error: a kernel cannot hold a {}", name_of(type));
  }
}

// Adds a term for each loop: how far it has moved at step `counter`.
void add_terms(const Walk& walk, const std::string& counter, std::string& sum) {
  Index inner = 1;
  for (std::size_t level = walk.size(); level-- > 0; inner *= walk[level].size) {
    const Run run = walk[level];
    if (run.stride == 0) continue;
    sum += fmt::format(" + static_cast<unsigned>({})", counter);
    if (inner != 1) sum += fmt::format(" / {}u", inner);
    if (level != 0) sum += fmt::format(" % {}u", run.size);
    if (run.stride != 1) sum += fmt::format(" * {}ll", run.stride);
  }
}

// Each coordinate has loops of its own in nearly every layout. In any other they first make one counter.
std::string offset_terms(const Layout& layout, const Position& position) {
  std::string sum;
  std::string counter = "0u";
  bool is_separable = true;
  int axis = 0;
  for (const Coordinate& coordinate : position) {
    const std::optional<Walk> walk = layout.walk(axis, axis + coordinate.axes);
    if (walk) add_terms(*walk, coordinate.text, sum);
    is_separable = is_separable && walk;
    counter = fmt::format("({}) * {}u + ({})", counter,
                          element_count(std::span(layout.shape()).subspan(axis, coordinate.axes)), coordinate.text);
    axis += coordinate.axes;
  }
  TINDRA_ASSERT(axis == layout.rank());
  if (is_separable) return sum;
  sum.clear();
  add_terms(layout.walk(), counter, sum);
  return sum;
}

}  // namespace

void Launch::run(const StepCall& call, std::size_t first_operand) const {
  std::vector<void*> addresses(operands.size());
  for (std::size_t i = 0; i < operands.size(); ++i) addresses[i] = call.on_device(first_operand + i).address();
  if (reports_index_faults) addresses.push_back(device->index_fault());
  device->launch(*kernel, blocks, threads, addresses);
}

void Launch::emit(PlanBuilder& plan, std::string name, const Shape& result, double flops) const {
  plan.emit(std::move(name), {.tasks = blocks, .flops = flops}, operands,
            [launch = *this](const StepCall& call) { launch.run(call); })
      .output_shape = result;
}

std::string KernelWriter::address(const View& view, const Position& position, bool is_written) {
  TINDRA_REQUIRE(view.layout.size() <= kMostElements, kLimitExceeded,
                 "a tensor of shape {} has too many elements for the GPU", to_string(view.shape()));
  // Views that start at one address share a parameter, so a kernel that works in place has no two that overlap.
  const auto same = std::ranges::find_if(operands_, [&](const View& other) {
    return other.buffer == view.buffer && other.type == view.type && other.layout.offset() == view.layout.offset();
  });
  const auto slot = static_cast<std::size_t>(same - operands_.begin());
  if (same == operands_.end()) {
    operands_.push_back(view);
    is_written_.push_back(false);
  }
  if (is_written) is_written_[slot] = true;
  return fmt::format("p{}{}", slot, offset_terms(view.layout, position));
}

std::string KernelWriter::load(const View& view, const Position& position) {
  return fmt::format("load({})", address(view, position, false));
}

std::string KernelWriter::store(const View& view, const Position& position, std::string_view value) {
  return fmt::format("store({}, {})", address(view, position, true), value);
}

std::string KernelWriter::element(const View& view, const Position& position) {
  return fmt::format("*({})", address(view, position, false));
}

std::string KernelWriter::writable_element(const View& view, const Position& position) {
  return fmt::format("*({})", address(view, position, true));
}

std::string KernelWriter::checked_index(std::string_view index, Index size) {
  reports_index_faults_ = true;
  return fmt::format("checked_index({}, {}, fault)", index, size);
}

Position KernelWriter::declare_position(const Shape& shape, const AxisOrder& order) {
  Position position(shape.size());
  Index inner = 1;
  for (auto axis = order.rbegin(); axis != order.rend(); inner *= shape[*axis++]) {
    position[*axis].text = fmt::format("c{}", *axis);
    line("[[maybe_unused]] const unsigned c{} = i / {}u % {}u;", *axis, inner, shape[*axis]);
  }
  return position;
}

// Light work is bound by memory, which wants several loads in flight from each thread once there are threads enough.
// While there are not, small blocks spread them over more multiprocessors.
Launch KernelWriter::for_each_element(Index count, Work work, CudaDevice::Need need) {
  constexpr Index kFillsAGpu = Index{1} << 18U;
  const Index per_thread = work == Work::kLight && count > kFillsAGpu ? 4 : 1;
  const Index threads = count > kFillsAGpu / 4 ? kBlockThreads : kSmallBlockThreads;
  return finish(
      fmt::format("for_each_element<{}, {}, {}>([&]([[maybe_unused]] unsigned i)", count, threads, per_thread),
      ceil_div(count, threads * per_thread), threads, need);
}

Launch KernelWriter::for_each_row(Index count) {
  return finish(fmt::format("for_each_row<{}, {}>([&]([[maybe_unused]] unsigned row)", count, kBlockThreads),
                ceil_div(count, kBlockThreads / kWarpThreads), kBlockThreads, CudaDevice::Need::kExpected);
}

Launch KernelWriter::finish(const std::string& loop, Index blocks, Index threads, CudaDevice::Need need) {
  std::vector<std::string> parameters;
  parameters.reserve(operands_.size() + 1);
  for (std::size_t i = 0; i < operands_.size(); ++i) {
    parameters.push_back(
        fmt::format("{}{}* __restrict__ p{}", is_written_[i] ? "" : "const ", element_type_name(operands_[i].type), i));
  }
  if (reports_index_faults_) parameters.emplace_back("long long* fault");
  const std::string definition = fmt::format("({}) {{\n{} {{\n{}}});\n}}\n", join(parameters), loop, body_);
  return {&device_,
          device_.kernel(definition, need),
          static_cast<unsigned>(blocks),
          static_cast<unsigned>(threads),
          operands_,
          reports_index_faults_};
}

std::string literal(float value) {
  if (!std::isfinite(value)) return fmt::format("__int_as_float({})", std::bit_cast<std::int32_t>(value));
  return fmt::format("({:.8e}f)", value);
}

std::string applied(const kernels::Unary& function, std::string_view x) {
  const auto formula = [&]() -> std::string_view {
    using enum kernels::UnaryOp;
    switch (function.op) {
      case kIdentity: return "{0}";
      case kClip: return "clip({0}, {1}, {2})";
      case kLeakyRelu: return "leaky({0}, {1})";
      case kAffine: return "({1} * {0} + {2})";
      case kAbs: return "fabsf({0})";
      case kCeil: return "ceilf({0})";
      case kCos: return "cosf({0})";
      case kElu: return "({2} * elu({0}, {1}))";
      case kErf: return "erff({0})";
      case kExp: return "expf({0})";
      case kFloor: return "floorf({0})";
      case kGelu: return "gelu({0})";
      case kGeluTanh: return "gelu_tanh({0})";
      case kHardSigmoid: return "clip({1} * {0} + {2}, 0.0f, 1.0f)";
      case kHardSwish: return "({0} * clip({0} / 6.0f + 0.5f, 0.0f, 1.0f))";
      case kLog: return "logf({0})";
      case kMish: return "({0} * tanhf(softplus({0})))";
      case kPower: return function.alpha == 2 ? "({0} * {0})" : "powf({0}, {1})";
      case kReciprocal: return "(1.0f / {0})";
      case kRound: return "rintf({0})";
      case kSigmoid: return "sigmoid({0})";
      case kSin: return "sinf({0})";
      case kSoftplus: return "softplus({0})";
      case kSoftsign: return "({0} / (1.0f + fabsf({0})))";
      case kSqrt: return "sqrtf({0})";
      case kSwish: return "({0} * sigmoid({1} * {0}))";
      case kTanh: return "tanhf({0})";
      case kSnap: return "snap({0}, {1}, {2})";
      case kAsin: return "asinf({0})";
      case kAcos: return "acosf({0})";
      case kAtan: return "atanf({0})";
      case kCelu: return "({0} < 0.0f ? {1} * expm1f({0} / {1}) : {0})";
      case kSign: return "({0} > 0.0f ? 1.0f : {0} < 0.0f ? -1.0f : fabsf({0}))";
    }
    fail(ErrorCode::kInternal, "internal error: an unknown function");
  };
  return fmt::format(fmt::runtime(formula()), x, literal(function.alpha), literal(function.beta));
}

std::string applied(kernels::BinaryOp op, std::string_view a, std::string_view b) {
  const auto formula = [&]() -> std::string_view {
    using enum kernels::BinaryOp;
    switch (op) {
      case kAdd: return "({} + {})";
      case kSub: return "({} - {})";
      case kMul: return "({} * {})";
      case kDiv: return "({} / {})";
      case kMax: return "larger({}, {})";
      case kMin: return "smaller({}, {})";
      case kPow: return "powf({}, {})";
      case kPRelu: return "leaky({}, {})";
    }
    fail(ErrorCode::kInternal, "internal error: an unknown operation");
  };
  return fmt::format(fmt::runtime(formula()), a, b);
}

}  // namespace tindra::cuda
