#pragma once

#include <array>
#include <cstdint>

// The field numbers of ONNX's protobuf messages, as far as Tindra reads or writes them.

namespace tindra::proto {

inline constexpr std::int64_t kOldestIrVersion = 3;
inline constexpr std::int64_t kNewestIrVersion = 13;

// Before this version every initializer had to be listed as an input, so being one meant nothing.
inline constexpr std::int64_t kIrWithInputDefaults = 4;

namespace model {
enum : std::uint8_t {
  kIrVersion = 1,
  kProducerName = 2,
  kProducerVersion = 3,
  kDomain = 4,
  kModelVersion = 5,
  kDoc = 6,
  kGraph = 7,
  kOpset = 8,
  kProperty = 14,
  kFunction = 25,
};
}

namespace opset {
enum : std::uint8_t { kDomain = 1, kVersion = 2 };
}

namespace entry {
enum : std::uint8_t { kKey = 1, kValue = 2 };
}

namespace function {
enum : std::uint8_t {
  kName = 1,
  kInput = 4,
  kOutput = 5,
  kNode = 7,
  kOpset = 9,
  kDomain = 10,
  kDefault = 11,
  kOverload = 13,
};
}

namespace graph {
enum : std::uint8_t {
  kNode = 1,
  kName = 2,
  kInitializer = 5,
  kDoc = 10,
  kInput = 11,
  kOutput = 12,
  kValueInfo = 13,
  kSparseInitializer = 15,
};
}

namespace node {
enum : std::uint8_t { kInput = 1, kOutput = 2, kName = 3, kOpType = 4, kAttribute = 5, kDomain = 7, kOverload = 8 };
}

namespace attribute {
enum : std::uint8_t {
  kName = 1,
  kFloat = 2,
  kInt = 3,
  kString = 4,
  kTensor = 5,
  kGraph = 6,
  kFloats = 7,
  kInts = 8,
  kStrings = 9,
  kTensors = 10,
  kGraphs = 11,
  kTypeProto = 14,
  kTypeProtos = 15,
  kType = 20,
  kReference = 21,
  kSparse = 22,
  kSparses = 23,
};

// Indexed by AttributeProto.AttributeType: the field that holds a value of that type.
inline constexpr std::array<std::uint8_t, 15> kFieldOfType = {0,       kFloat,  kInt,     kString,    kTensor,
                                                              kGraph,  kFloats, kInts,    kStrings,   kTensors,
                                                              kGraphs, kSparse, kSparses, kTypeProto, kTypeProtos};
}  // namespace attribute

namespace value_info {
enum : std::uint8_t { kName = 1, kType = 2, kDoc = 3 };
}

namespace type {
enum : std::uint8_t { kTensor = 1, kSequence = 4, kMap = 5, kOpaque = 7, kSparse = 8, kOptional = 9 };
enum : std::uint8_t { kElement = 1, kShape = 2 };                 // Inside one of the above.
enum : std::uint8_t { kKey = 1, kValue = 2 };                     // Inside a map.
enum : std::uint8_t { kDimension = 1 };                           // Inside a shape.
enum : std::uint8_t { kSize = 1, kSymbol = 2, kDenotation = 3 };  // Inside a dimension.
}  // namespace type

namespace tensor {
enum : std::uint8_t {
  kDims = 1,
  kType = 2,
  kSegment = 3,
  kFloats = 4,
  kInt32s = 5,
  kStrings = 6,
  kInt64s = 7,
  kName = 8,
  kRaw = 9,
  kDoubles = 10,
  kUInt64s = 11,
  kExternal = 13,
  kLocation = 14,
};
}

namespace sparse {
enum : std::uint8_t { kValues = 1, kIndices = 2, kDims = 3 };
}

// SequenceProto and OptionalProto have one layout.
namespace container {
enum : std::uint8_t { kName = 1, kKind = 2, kTensor = 3, kSparse = 4, kSequence = 5, kMap = 6, kOptional = 7 };

// The value of kKind is the number of the field that holds the elements, less this.
inline constexpr int kKindOffset = 2;
}  // namespace container

namespace map {
enum : std::uint8_t { kName = 1, kKeyType = 2, kKeys = 3, kStringKeys = 4, kValues = 5 };
}

}  // namespace tindra::proto
