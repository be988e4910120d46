// Enlarges a grey square. usage: upscale_cpp models/upscale/upscale3x.onnx

#include <iostream>
#include <numeric>
#include <tindra/tindra.hpp>

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  try {
    const tindra::Session session(argv[1], {.threads = 2});
    const std::vector<float> pixels(256, 0.5F);
    const auto input = tindra::Tensor::borrow(tindra::DType::kFloat32, {1, 1, 16, 16}, pixels.data());
    const tindra::Tensor output = session.run({{session.inputs()[0].name, input}})[0];
    const std::span<const float> values = output.values<float>();
    std::cout << output.shape()[2] << " x " << output.shape()[3] << ", mean "
              << std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size()) << '\n';
  } catch (const tindra::Error& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
