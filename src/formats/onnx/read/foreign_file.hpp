#pragma once

#include <cstdint>
#include <string_view>

// Tells files apart by their content, to choose a reader and to say what a file is that no reader takes.

namespace tindra {

// The formats that have a reader and a mark of their own.
enum class FileFormat : std::uint8_t { kOther, kPng, kJpeg, kWebp, kBmp, kTiff, kWav, kNpy, kZip, kSafetensors };

FileFormat format_of(std::string_view content);

// Throws kInvalidFile, saying what the file is and what to do, if it is empty or of any known kind but `wanted`, which
// is worded as "an ONNX model" or "a tensor".
void refuse_foreign_file(std::string_view content, std::string_view wanted);

inline constexpr std::string_view kRemedyForOtherFormat =
    "Download the model's ONNX version, which on Hugging Face is often in an onnx folder or under onnx-community, or "
    "convert it with optimum-cli or its framework's exporter";
inline constexpr std::string_view kRemedyForOrtFile =
    "Download the .onnx file that it was made from, or have onnxruntime write one: open it there with "
    "ORT_DISABLE_ALL and an optimized_model_filepath that ends in .onnx";
inline constexpr std::string_view kRemedyForLfsPointer =
    "Run `git lfs pull` in the clone, or fetch the real file by its download link";
inline constexpr std::string_view kReadablePictures = "Pictures are read from PNG, JPEG, WebP, BMP and TIFF files";
inline constexpr std::string_view kReadableTensors = "Tensors are read from .npy, .npz, .safetensors and .pb files";

}  // namespace tindra
