#include <algorithm>
#include <charconv>
#include <deque>

#include "base/checked.hpp"
#include "base/error.hpp"
#include "base/text.hpp"
#include "tensor/dtype.hpp"
#include "tensor/map.hpp"
#include "tensor/shape.hpp"
#include "tindra/tindra.h"
#include "tindra/tindra.hpp"

using namespace tindra;

static_assert(static_cast<int>(ErrorCode::kInternal) == TINDRA_INTERNAL);
static_assert(static_cast<int>(DType::kMap) == TINDRA_MAP);
static_assert(static_cast<int>(DType::kOptional) == TINDRA_OPTIONAL);

namespace {

thread_local std::string last_error;

// Ports as C reads them, pointing into the session's own.
class PortList {
 public:
  explicit PortList(const std::vector<Port>& ports) {
    for (const Port& port : ports) {
      Entry& entry = entries_.emplace_back();
      for (const Dimension& axis : port.shape ? std::span(*port.shape) : std::span<const Dimension>()) {
        entry.shape.push_back(axis.size.value_or(-1));
        entry.names.push_back(axis.name.c_str());
      }
      entry.port = {port.name.c_str(), static_cast<tindra_type>(port.type),
                    port.shape ? static_cast<std::int32_t>(entry.shape.size()) : -1, entry.shape.data(),
                    entry.names.data()};
    }
  }

  const tindra_port* find(std::size_t index) const { return index < entries_.size() ? &entries_[index].port : nullptr; }

 private:
  struct Entry {
    Shape shape;
    std::vector<const char*> names;
    tindra_port port{};
  };
  std::deque<Entry> entries_;
};

tindra_status remember(tindra_status status, const char* message) noexcept {
  try {
    last_error = message;
  } catch (const std::bad_alloc&) {
    last_error.clear();
  }
  return status;
}

// No exception may reach C.
template <class Work>
tindra_status guarded(const Work& work) noexcept {
  try {
    work();
    return TINDRA_OK;
  } catch (const Error& error) {
    return remember(static_cast<tindra_status>(error.code()), error.what());
  } catch (const std::bad_alloc&) {
    return remember(TINDRA_LIMIT_EXCEEDED, "out of memory");
  } catch (const std::exception& error) {
    return remember(TINDRA_INTERNAL, error.what());
  }
}

template <class T>
T* given(T* pointer, std::string_view name) {
  TINDRA_REQUIRE(pointer != nullptr, kInvalidArgument, "{} is NULL", name);
  return pointer;
}

template <class T>
std::span<T> given(T* first, std::size_t count, std::string_view name) {
  return count == 0 ? std::span<T>() : std::span(given(first, name), count);
}

template <class Handle, class Make>
tindra_status create(Handle** result, const Make& make) {
  return guarded([&] {
    *given(result, "the place for the result") = nullptr;
    *result = new Handle{make()};
  });
}

template <class Number>
Number parse_number(std::string_view key, std::string_view text) {
  Number number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  TINDRA_REQUIRE(error == std::errc() && end == text.data() + text.size(), kInvalidArgument,
                 "the option {} must be a whole number, not '{}'", key, printable(text));
  return number;
}

Shape shape_from(const std::int64_t* sizes, std::size_t rank) {
  const std::span axes = given(sizes, rank, "shape");
  TINDRA_REQUIRE(std::ranges::all_of(axes, [](std::int64_t size) { return size >= 0; }), kInvalidArgument,
                 "a tensor's shape cannot have a negative size");
  return {axes.begin(), axes.end()};
}

Tensor borrowed(tindra_type code, const Shape& shape, const void* data, std::size_t size) {
  TINDRA_REQUIRE(code > 0 && code <= static_cast<int>(DType::kInt2) && code != TINDRA_STRING, kInvalidArgument,
                 "{} is not the type of a tensor of numbers", code);
  const auto type = static_cast<DType>(code);
  const auto needed = checked_mul(element_count(shape), static_cast<std::int64_t>(size_of(type)));
  TINDRA_REQUIRE(static_cast<std::size_t>(needed) == size, kInvalidArgument,
                 "a {} tensor of shape {} takes {} bytes, not {}", name_of(type), to_string(shape), needed, size);
  return size == 0 ? Tensor(type, shape) : Tensor::borrow(type, shape, given(data, "data"));
}

}  // namespace

struct tindra_options {
  SessionOptions options;
};

struct tindra_tensor {
  Tensor tensor;
};

struct tindra_session {
  Session session;
  PortList inputs{session.inputs()};
  PortList outputs{session.outputs()};
};

const char* tindra_version() { return version(); }
const char* tindra_last_error() { return last_error.c_str(); }

tindra_status tindra_options_create(tindra_options** options) {
  return create(options, [] { return SessionOptions(); });
}

tindra_status tindra_options_set(tindra_options* options, const char* key, const char* value) {
  return guarded([&] {
    SessionOptions& chosen = given(options, "options")->options;
    const std::string_view name = given(key, "key");
    const std::string_view text = given(value, "value");
    if (name == "threads") {
      chosen.threads = parse_number<int>(name, text);
    } else if (name == "backend") {
      chosen.backend = text;
    } else if (name == "precision") {
      chosen.precision = text;
    } else if (name == "device") {
      chosen.device = parse_number<int>(name, text);
    } else if (name == "max_batch") {
      chosen.max_batch = parse_number<std::int64_t>(name, text);
    } else if (name == "memory_limit") {
      chosen.memory_limit = parse_number<std::size_t>(name, text);
    } else if (name == "exclude_op") {
      chosen.exclude_ops.emplace_back(text);
    } else {
      TINDRA_REQUIRE(name == "disable_rule", kInvalidArgument, "there is no option named '{}'", printable(name));
      chosen.disabled_rules.emplace_back(text);
    }
  });
}

void tindra_options_free(tindra_options* options) { delete options; }

tindra_status tindra_session_open(const char* path, const tindra_options* options, tindra_session** session) {
  return create(session, [&] { return Session(given(path, "path"), options ? options->options : SessionOptions()); });
}

tindra_status tindra_session_from_bytes(const void* bytes, size_t size, const tindra_options* options,
                                        tindra_session** session) {
  return create(session, [&] {
    return Session::from_bytes(given(static_cast<const std::byte*>(bytes), size, "bytes"),
                               options ? options->options : SessionOptions());
  });
}

void tindra_session_free(tindra_session* session) { delete session; }

size_t tindra_session_input_count(const tindra_session* session) { return session->session.inputs().size(); }
size_t tindra_session_output_count(const tindra_session* session) { return session->session.outputs().size(); }
size_t tindra_session_warning_count(const tindra_session* session) { return session->session.warnings().size(); }

const tindra_port* tindra_session_input(const tindra_session* session, size_t index) {
  return session->inputs.find(index);
}

const tindra_port* tindra_session_output(const tindra_session* session, size_t index) {
  return session->outputs.find(index);
}

const char* tindra_session_warning(const tindra_session* session, size_t index) {
  return index < tindra_session_warning_count(session) ? session->session.warnings()[index].c_str() : nullptr;
}

tindra_status tindra_session_run(const tindra_session* session, const char* const* input_names,
                                 tindra_tensor* const* inputs, size_t input_count, const char* const* output_names,
                                 tindra_tensor** outputs, size_t output_count) {
  return tindra_session_run_until(session, input_names, inputs, input_count, output_names, outputs, output_count,
                                  nullptr, nullptr);
}

tindra_status tindra_session_run_until(const tindra_session* session, const char* const* input_names,
                                       tindra_tensor* const* inputs, size_t input_count,
                                       const char* const* output_names, tindra_tensor** outputs, size_t output_count,
                                       int (*should_stop)(void*), void* context) {
  return guarded([&] {
    std::ranges::fill(given(outputs, output_count, "outputs"), nullptr);
    const std::size_t all = given(session, "session")->session.outputs().size();
    TINDRA_REQUIRE(output_count > 0 && (output_names != nullptr || output_count == all), kInvalidArgument,
                   "output_count is {}, but the model's outputs number {}", output_count, all);
    NamedTensors feed;
    for (std::size_t i = 0; i < input_count; ++i) {
      const char* name = given(given(input_names, "input_names")[i], "an input's name");
      TINDRA_REQUIRE(feed.emplace(name, given(given(inputs, "inputs")[i], "an input")->tensor).second, kInvalidArgument,
                     "input '{}' is given twice", printable(name));
    }
    RunOptions options;
    for (std::size_t i = 0; output_names != nullptr && i < output_count; ++i)
      options.outputs.emplace_back(given(output_names[i], "an output's name"));
    if (should_stop != nullptr) options.should_stop = [=] { return should_stop(context) != 0; };

    std::vector<std::unique_ptr<tindra_tensor>> results;
    for (Tensor& result : session->session.run(feed, options))
      results.push_back(std::make_unique<tindra_tensor>(tindra_tensor{std::move(result)}));
    for (std::size_t i = 0; i < output_count; ++i) outputs[i] = results[i].release();
  });
}

tindra_status tindra_tensor_borrow(tindra_type type, const int64_t* shape, size_t rank, const void* data, size_t size,
                                   tindra_tensor** tensor) {
  return create(tensor, [&] { return borrowed(type, shape_from(shape, rank), data, size); });
}

tindra_status tindra_tensor_copy(tindra_type type, const int64_t* shape, size_t rank, const void* data, size_t size,
                                 tindra_tensor** tensor) {
  return create(tensor, [&] { return borrowed(type, shape_from(shape, rank), data, size).clone(); });
}

tindra_status tindra_tensor_from_strings(const int64_t* shape, size_t rank, const char* const* strings, size_t count,
                                         tindra_tensor** tensor) {
  return create(tensor, [&] {
    std::vector<std::string> texts;
    for (const char* text : given(strings, count, "strings")) texts.emplace_back(given(text, "a string"));
    return Tensor::of(shape_from(shape, rank), texts);
  });
}

tindra_status tindra_tensor_from_items(tindra_type container, tindra_tensor* const* items, size_t count,
                                       tindra_tensor** tensor) {
  return create(tensor, [&] {
    TINDRA_REQUIRE(
        container == TINDRA_SEQUENCE || container == TINDRA_MAP || (container == TINDRA_OPTIONAL && count <= 1),
        kInvalidArgument, "a container must be a sequence, a map, or an optional with at most one item");
    Tensor result(static_cast<DType>(container), {static_cast<std::int64_t>(count)});
    auto* next = result.mutable_data<Tensor>();
    for (const tindra_tensor* item : given(items, count, "items")) *next++ = given(item, "an item")->tensor;
    if (container == TINDRA_MAP) entries_of(result);
    return result;
  });
}

void tindra_tensor_free(tindra_tensor* tensor) { delete tensor; }

tindra_type tindra_tensor_type(const tindra_tensor* tensor) { return static_cast<tindra_type>(tensor->tensor.type()); }
size_t tindra_tensor_rank(const tindra_tensor* tensor) { return tensor->tensor.shape().size(); }
const int64_t* tindra_tensor_shape(const tindra_tensor* tensor) { return tensor->tensor.shape().data(); }
size_t tindra_tensor_count(const tindra_tensor* tensor) { return static_cast<size_t>(tensor->tensor.size()); }

const void* tindra_tensor_data(const tindra_tensor* tensor) {
  return is_plain(tensor->tensor.type()) ? tensor->tensor.bytes().data() : nullptr;
}

const char* tindra_tensor_string(const tindra_tensor* tensor, size_t index, size_t* length) {
  if (tensor->tensor.type() != DType::kString || index >= tindra_tensor_count(tensor)) return nullptr;
  const std::string& text = tensor->tensor.data<std::string>()[index];
  if (length != nullptr) *length = text.size();
  return text.c_str();
}

tindra_status tindra_tensor_item(const tindra_tensor* container, size_t index, tindra_tensor** item) {
  return create(item, [&] {
    const std::span<const Tensor> items = given(container, "container")->tensor.values<Tensor>();
    TINDRA_REQUIRE(index < items.size(), kInvalidArgument, "there is no item {} among {}", index, items.size());
    return items[index];
  });
}
