// A program that knows nothing of Ortolan: it is compiled with ONNX Runtime's headers and linked to our library.
#include <onnxruntime_cxx_api.h>

#include <algorithm>
#include <array>
#include <iostream>

int main(int /*argc*/, char** argv) try {
  const Ort::Env env(ORT_LOGGING_LEVEL_WARNING, "client");
  Ort::SessionOptions options;
  options.SetIntraOpNumThreads(2).SetGraphOptimizationLevel(ORT_ENABLE_ALL);
  Ort::Session session(env, argv[1], options);

  // A vertical stroke.
  std::array<float, 64> pixels{};
  for (size_t row = 0; row < 8; ++row) pixels[row * 8 + 3] = pixels[row * 8 + 4] = 1;
  const std::array<int64_t, 4> shape = {1, 1, 8, 8};
  const auto cpu = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
  const auto image = Ort::Value::CreateTensor<float>(cpu, pixels.data(), pixels.size(), shape.data(), shape.size());

  const Ort::AllocatorWithDefaultOptions allocator;
  const auto input = session.GetInputNameAllocated(0, allocator);
  const auto output = session.GetOutputNameAllocated(0, allocator);
  const std::array<const char*, 2> names = {input.get(), output.get()};
  const auto results = session.Run(Ort::RunOptions(), names.data(), &image, 1, &names[1], 1);
  const auto* probabilities = results[0].GetTensorData<float>();
  const auto digit = std::max_element(probabilities, probabilities + 10) - probabilities;

  std::cout << Ort::GetBuildInfoString() << " sees a " << digit << '\n';
  const bool is_right =
      digit == 1 && Ort::GetBuildInfoString().starts_with("Ortolan") &&
      results[0].GetTensorTypeAndShapeInfo().GetShape() == std::vector<int64_t>{1, 10} &&
      session.GetInputTypeInfo(0).GetTensorTypeAndShapeInfo().GetShape() == std::vector<int64_t>{-1, 1, 8, 8};
  return is_right ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
