#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <utility>

#include "tindra/session.hpp"

namespace tindra {

struct Model;
struct Overrides;
struct ReadOptions;

// A model as a user hands it to a tool: a file, or a file's bytes.
class ModelSource {
 public:
  explicit ModelSource(std::filesystem::path path) : path_(std::move(path)) {}
  ModelSource(std::span<const std::byte> bytes, std::shared_ptr<const void> owner)
      : bytes_(bytes), owner_(std::move(owner)), is_file_(false) {}

  bool is_file() const { return is_file_; }
  const std::filesystem::path& path() const { return path_; }
  std::span<const std::byte> bytes() const { return bytes_; }
  std::string label() const { return is_file_ ? path_.string() : "<bytes>"; }

  // Whatever is read or opened from now on has these in place of the model's own.
  void set_overrides(std::shared_ptr<const Overrides> overrides) { overrides_ = std::move(overrides); }

  Model read() const;  // The graph as the file has it.
  Model read(const ReadOptions& options) const;
  Session open(const SessionOptions& options) const;
  Session open_to_plan(const SessionOptions& options) const;  // Even if the back end's hardware is missing.

 private:
  std::filesystem::path path_;
  std::span<const std::byte> bytes_;
  std::shared_ptr<const void> owner_;
  std::shared_ptr<const Overrides> overrides_;
  bool is_file_ = true;
};

}  // namespace tindra
