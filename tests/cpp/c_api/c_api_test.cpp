#include <gtest/gtest.h>

#include <memory>

#include "formats/onnx/write/writer.hpp"
#include "support/graph_builder.hpp"
#include "tindra/tindra.h"

namespace tindra::testing {
namespace {

using OwnedTensor = std::unique_ptr<tindra_tensor, decltype(&tindra_tensor_free)>;
OwnedTensor own(tindra_tensor* tensor) { return {tensor, tindra_tensor_free}; }

::testing::AssertionResult is_failure(tindra_status status, tindra_status expected, std::string_view text) {
  const std::string_view message = tindra_last_error();
  return ::testing::AssertionResult(status == expected && message.find(text) != std::string_view::npos)
         << status << ": " << message;
}

class CApi : public ::testing::Test {
 protected:
  void SetUp() override {
    GraphBuilder g;
    const ValueId x = g.input({"n", 2});
    g.output(g.op("Neg", {x}));
    g.output(g.op("Cast", {g.op("Cast", {x}, {{"to", 7}})}, {{"to", 8}}));
    const std::string bytes = serialize_onnx(g.model());
    ASSERT_EQ(tindra_session_from_bytes(bytes.data(), bytes.size(), nullptr, &session_), TINDRA_OK);
    ASSERT_EQ(tindra_tensor_borrow(TINDRA_FLOAT32, shape_.data(), 2, values_.data(), sizeof values_, &input_),
              TINDRA_OK);
  }

  void TearDown() override {
    tindra_tensor_free(input_);
    tindra_session_free(session_);
  }

  const Shape shape_ = {2, 2};
  const std::array<float, 4> values_ = {1, 2, 3, 40};
  const char* name_ = "x0";
  tindra_session* session_ = nullptr;
  tindra_tensor* input_ = nullptr;
};

TEST_F(CApi, DescribesPorts) {
  ASSERT_EQ(tindra_session_input_count(session_), 1);
  const tindra_port& port = *tindra_session_input(session_, 0);
  EXPECT_STREQ(port.name, "x0");
  EXPECT_EQ(port.type, TINDRA_FLOAT32);
  EXPECT_EQ(Shape(port.shape, port.shape + port.rank), (Shape{-1, 2}));
  EXPECT_STREQ(port.axis_names[0], "n");
  EXPECT_EQ(tindra_session_output(session_, tindra_session_output_count(session_)), nullptr);
  EXPECT_EQ(tindra_session_warning(session_, 0), nullptr);
}

TEST_F(CApi, OutputsOutliveTheSession) {
  std::array<tindra_tensor*, 2> outputs{};
  ASSERT_EQ(tindra_session_run(session_, &name_, &input_, 1, nullptr, outputs.data(), 2), TINDRA_OK);
  tindra_session_free(std::exchange(session_, nullptr));
  const OwnedTensor numbers = own(outputs[0]);
  const OwnedTensor texts = own(outputs[1]);
  EXPECT_EQ(static_cast<const float*>(tindra_tensor_data(numbers.get()))[3], -40);
  EXPECT_STREQ(tindra_tensor_string(texts.get(), 3, nullptr), "40");
  EXPECT_EQ(tindra_tensor_string(texts.get(), 4, nullptr), nullptr);
  EXPECT_EQ(tindra_tensor_data(texts.get()), nullptr);
}

TEST_F(CApi, ChoosesOutputsAndStops) {
  const char* wanted = "y1";
  tindra_tensor* output = nullptr;
  ASSERT_EQ(tindra_session_run(session_, &name_, &input_, 1, &wanted, &output, 1), TINDRA_OK);
  EXPECT_EQ(tindra_tensor_type(own(output).get()), TINDRA_STRING);
  const auto stop = [](void*) { return 1; };
  EXPECT_EQ(tindra_session_run_until(session_, &name_, &input_, 1, &wanted, &output, 1, stop, nullptr),
            TINDRA_CANCELLED);
  EXPECT_EQ(output, nullptr);
}

TEST_F(CApi, CopiesAndContainers) {
  tindra_tensor* made = nullptr;
  ASSERT_EQ(tindra_tensor_copy(TINDRA_FLOAT32, shape_.data(), 2, values_.data(), sizeof values_, &made), TINDRA_OK);
  EXPECT_NE(tindra_tensor_data(own(made).get()), values_.data());
  ASSERT_EQ(tindra_tensor_from_strings(nullptr, 0, &name_, 1, &made), TINDRA_OK);
  EXPECT_STREQ(tindra_tensor_string(own(made).get(), 0, nullptr), "x0");
  ASSERT_EQ(tindra_tensor_from_items(TINDRA_SEQUENCE, &input_, 1, &made), TINDRA_OK);
  const OwnedTensor sequence = own(made);
  ASSERT_EQ(tindra_tensor_item(sequence.get(), 0, &made), TINDRA_OK);
  EXPECT_EQ(tindra_tensor_data(own(made).get()), values_.data());
  EXPECT_TRUE(is_failure(tindra_tensor_item(sequence.get(), 1, &made), TINDRA_INVALID_ARGUMENT, "no item 1"));
}

TEST_F(CApi, WrongCallsSayWhy) {
  tindra_session* session = nullptr;
  tindra_tensor* tensor = nullptr;
  tindra_options* options = nullptr;
  EXPECT_TRUE(is_failure(tindra_session_open("absent.onnx", nullptr, &session), TINDRA_FILE_ACCESS, "absent.onnx"));
  EXPECT_TRUE(is_failure(tindra_session_open(nullptr, nullptr, &session), TINDRA_INVALID_ARGUMENT, "path is NULL"));
  EXPECT_TRUE(is_failure(tindra_session_from_bytes("<html>", 6, nullptr, &session), TINDRA_INVALID_FILE, "HTML"));
  EXPECT_TRUE(is_failure(tindra_tensor_borrow(TINDRA_INT64, shape_.data(), 2, values_.data(), sizeof values_, &tensor),
                         TINDRA_INVALID_ARGUMENT, "takes 32 bytes, not 16"));
  EXPECT_TRUE(is_failure(tindra_session_run(session_, &name_, &input_, 1, nullptr, &tensor, 1), TINDRA_INVALID_ARGUMENT,
                         "output_count is 1"));
  ASSERT_EQ(tindra_options_create(&options), TINDRA_OK);
  EXPECT_EQ(tindra_options_set(options, "threads", "2"), TINDRA_OK);
  EXPECT_TRUE(is_failure(tindra_options_set(options, "threads", "2x"), TINDRA_INVALID_ARGUMENT, "whole number"));
  EXPECT_TRUE(is_failure(tindra_options_set(options, "thread", "2"), TINDRA_INVALID_ARGUMENT, "no option named"));
  tindra_options_free(options);
}

TEST_F(CApi, AMapIsItsKeysAndItsValues) {
  GraphBuilder g;
  g.output(g.op("ZipMap", {g.input({"n", 2})}, {{"classlabels_int64s", Ints{9, 4}}}));
  const std::string bytes = serialize_onnx(g.model());
  tindra_session* session = nullptr;
  ASSERT_EQ(tindra_session_from_bytes(bytes.data(), bytes.size(), nullptr, &session), TINDRA_OK);
  tindra_tensor* made = nullptr;
  EXPECT_EQ(tindra_session_run(session, &name_, &input_, 1, nullptr, &made, 1), TINDRA_OK);
  tindra_session_free(session);
  const auto item = [&](const OwnedTensor& container, std::size_t index) {
    EXPECT_EQ(tindra_tensor_item(container.get(), index, &made), TINDRA_OK);
    return own(made);
  };
  const OwnedTensor map = item(own(made), 1);
  ASSERT_EQ(tindra_tensor_type(map.get()), TINDRA_MAP);
  const OwnedTensor keys = item(map, 0);
  const OwnedTensor values = item(map, 1);
  EXPECT_EQ(*static_cast<const std::int64_t*>(tindra_tensor_data(keys.get())), 4);
  EXPECT_EQ(*static_cast<const float*>(tindra_tensor_data(values.get())), 40);

  std::array parts = {keys.get(), input_};
  EXPECT_TRUE(is_failure(tindra_tensor_from_items(TINDRA_MAP, parts.data(), 2, &made), TINDRA_INVALID_ARGUMENT,
                         "one value for each key"));
  parts[1] = values.get();
  ASSERT_EQ(tindra_tensor_from_items(TINDRA_MAP, parts.data(), 2, &made), TINDRA_OK);
  EXPECT_EQ(tindra_tensor_type(own(made).get()), TINDRA_MAP);
}

}  // namespace
}  // namespace tindra::testing
